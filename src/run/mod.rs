//! A harness at work: in its interface, for one turn, or as a colleague or a reviewer.

mod attempt;
mod call_context;
mod claim;
pub mod consult;
mod continuing;
mod failover;
#[cfg(test)]
mod failover_tests;
mod failure_kind;
mod headless;
mod interactive;
mod launch;
mod notify;
mod own_server;
mod returning;
mod review;
mod seat;
mod second_try;
mod silence;
mod stall;
mod takeover;
mod tokens;
mod tool_news;
mod turn;
mod turn_with_failover;
mod working_state;

pub use call_context::CallContext;
use claim::claim;
pub use continuing::{Latest, handover, latest_task};
pub use failover::{Failover, Policy, Return, Step};
pub use failure_kind::Stated;
pub use headless::Unanswered;
pub use interactive::{
    Action, AfterErrand, BarState, Errand, FrontEnd, Loss, Notice, Page, Side, enter,
};
pub use notify::Notification;
pub use returning::{look as look_for_return, return_if_due};
pub use review::{Review, base_branch, review, review_for_agent};
pub use seat::{Seat, SecondTry, Taker, Verdict};
pub use takeover::{continuation, outlook};
pub use turn::{TurnOutcome, TurnRequest, check_live};
pub use turn_with_failover::run_turn;
