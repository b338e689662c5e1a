use super::*;
use crate::config::Config;
use crate::harness::{Cause, Reported, Turn};
use crate::platform::environment::Environment;

/// Plays words as events in Claude, and returns the effects, and what the bar would tell at the end.
/// A number lets that many seconds pass. Each preparation is answered by `ready` or `broken`.
fn play(script: &str) -> String {
    let config = Config::parse("", "".as_ref(), &crate::harness::names()).unwrap();
    let all = Participant::all(&Environment::cleared("/".as_ref(), "/".as_ref()), &config);
    let all = &all[..3];
    let has = |word| script.contains(word);
    let on_limit = if has("(switch)") {
        OnLimit::Switch
    } else if has("(ignore)") {
        OnLimit::Ignore
    } else {
        OnLimit::Offer
    };
    let interface = all[if has("(slow)") { 2 } else { 0 }].spec().interface;
    let rules = Rules {
        active: all[0],
        interface,
        on_limit,
        has_bar: !has("(no-bar)"),
        waits_for_reset: has("(wait)"),
    };
    let mut now = Instant::now();
    let mut controller = SwitchController::new(rules, LastTurn::default(), now);
    let with_takers = |able: &[Participant], takers: &[Participant]| {
        let first_reset = Some(jiff::Timestamp::UNIX_EPOCH);
        let is_spent = has("(spent)");
        let outlook =
            Outlook { takers: takers.into(), first_reset, is_spent, ..Outlook::default() };
        Event::Others { all: all[1..].into(), able: able.into(), outlook }
    };
    let others = |able: &[Participant]| with_takers(able, able);
    controller.handle(others(&all[1..]), now);
    let mut told = Vec::new();
    let mut preparing = None;
    let turn = |state| Event::Transcript(LastTurn { number: Some(1), state });
    let failure = |cause| Failure::new("", cause, None);
    for word in script.split(' ').filter(|word| !word.starts_with('(')) {
        let event = match word {
            "key" => Event::Key(Input::SwitchKey),
            "type" => Event::Key(Input::Text(3)),
            "type-ahead" => Event::HeldKeys(true),
            "enter" => Event::Key(Input::Enter),
            "clear" => Event::Key(Input::Clear),
            "esc" => Event::Key(Input::Escape),
            "?" => Event::Key(Input::Sign),
            "shift-tab" => Event::Key(Input::BackTab),
            "up" => Event::Key(Input::Up),
            "down" => Event::Key(Input::Down),
            "server" => Event::Commands(vec!["serve".to_owned()]),
            "server-ends" => Event::Commands(Vec::new()),
            "rewind" => Event::Rewound,
            "turn" => turn(Turn::Ended),
            "goes-on" => Event::Restarts(controller.restarts + 1),
            "busy" => Event::Reported(Some(Reported::Busy)),
            "asking" => Event::Reported(Some(Reported::Asking)),
            "menu" => Event::Reported(Some(Reported::InDialog)),
            "idle" => Event::Reported(Some(Reported::Idle)),
            "works-on" => Event::WorksOn(true),
            "work-ends" => Event::WorksOn(false),
            "retry" => turn(Turn::Running),
            "colleague" => Event::AwaitsColleague,
            "sending" => Event::Sending(true),
            "limit" => turn(Turn::Failed(failure(Cause::UsageLimit))),
            "refused" => turn(Turn::Failed(failure(Cause::Request))),
            "stuck" => Event::Refused(true),
            "stall" => Event::Stalled(Some(failure(Cause::UsageLimit))),
            "codex-limited" => others(&all[2..]),
            "other-accounts" => with_takers(&all[1..], &[]),
            "claude-resets" => with_takers(&[], &all[..1]),
            "all-limited" => others(&[]),
            "to-claude" => Event::Request(Some(all[0])),
            "to-opencode" => Event::Request(Some(all[2])),
            "planning" => Event::Plan(Plan::Open),
            "proposed" => Event::Plan(Plan::Proposed),
            "approved" => Event::Plan(Plan::None),
            "build" => Event::Build(None),
            "build-here" => Event::Build(Some(all[0])),
            "diff" => Event::Errand(crate::run::Errand::Diff),
            "own-menu" => Event::Menu { is_open: true },
            "turn-waits" => Event::TurnWaits(true),
            "reset" => Event::ReturnDue(Some(all[1])),
            "stays" => Event::ReturnDue(None),
            "ready" => Event::Prepared(preparing.take().unwrap(), Ok(false)),
            "broken" => Event::Prepared(preparing.take().unwrap(), Err(anyhow::anyhow!("no"))),
            seconds => {
                now += Duration::from_secs(seconds.parse().unwrap());
                Event::Tick
            }
        };
        for event in [event, Event::Tick] {
            told.extend(controller.handle(event, now).map(|effect| match effect {
                Effect::Ring => "ring".to_owned(),
                Effect::Prepare(to) => format!("prepare {}", preparing.insert(to)),
                Effect::Leave(_, Switch { reason: Reason::Build, route, .. }) => {
                    format!("build in {}", route.to)
                }
                Effect::Leave(_, Switch { prompt: Some(_), route, .. }) => {
                    format!("continue in {}", route.to)
                }
                Effect::Leave(_, switch) => format!("leave for {}", switch.route.to),
            }));
        }
    }
    told.extend(
        controller.armed(now).and_then(|(_, blocker)| Some(format!("waits for {:?}", blocker?))),
    );
    told.extend(controller.refusal);
    let name = |it: &Notification| format!("{it:?}").split('(').next().unwrap().to_owned();
    if has("(tell)") {
        told.extend(controller.failover.notifications.iter().map(name));
    }
    told.join(", ")
}

#[track_caller]
fn check(table: &[(&str, &str)]) {
    table.iter().for_each(|(script, expected)| assert_eq!(play(script), *expected, "{script}"));
}

#[test]
fn the_key_never_cuts_a_turn_short() {
    check(&[
        ("key ready", "prepare codex, leave for codex"),
        ("menu key", "prepare codex"),
        ("busy key 60", "waits for Turn"),
        ("asking key 60", "waits for Turn"),
        ("sending key 60", "waits for Turn"),
        ("busy key idle", "waits for Turn"),
        ("busy key idle 1", "prepare codex"),
        ("enter key 1", "waits for Turn"),
        ("enter key 2", "prepare codex"),
        ("(slow) enter key 9", "waits for Turn"),
        ("colleague key 1 colleague 1", "waits for Turn"),
        ("key enter ready", "prepare codex, waits for Turn"),
        ("(no-bar) busy key", "ring, waits for Turn"),
    ]);
}

#[test]
fn a_harness_that_waits_at_a_question_after_a_limit_is_limited() {
    const CONTINUES: &str = "prepare codex, continue in codex";
    check(&[
        ("busy limit key 3 busy 1 ready", CONTINUES),
        ("asking limit 1 key ready", CONTINUES),
        ("(switch) busy limit 3 busy 1 ready", CONTINUES),
        ("limit 9 idle asking 1 key ready", CONTINUES),
        // It says that it is busy only after the turn has failed.
        ("limit idle busy 3 busy 1 key ready", CONTINUES),
    ]);
}

#[test]
fn work_that_goes_on_after_a_limit_is_not_cut_short() {
    check(&[
        ("busy limit key 2 busy", "waits for Turn"),
        ("busy limit retry key 60 busy 1", "waits for Turn"),
        ("busy limit 3 busy retry key 60 busy 1", "waits for Turn"),
        ("busy refused key 60 busy 1", "waits for Turn"),
        ("busy limit 3 idle busy key 60 busy 1", "waits for Turn"),
        ("works-on busy limit key 60 busy 1", "waits for Turn"),
        ("works-on asking limit key 60 asking 1", "waits for Turn"),
        ("works-on busy limit key 60 busy work-ends 3 busy 1", "prepare codex"),
    ]);
}

#[test]
fn an_armed_switch_can_be_cancelled_or_redirected() {
    check(&[
        ("busy key key idle 1", ""),
        ("busy key to-claude idle 1", ""),
        ("busy key to-opencode idle 1", "prepare opencode"),
        ("key to-opencode ready ready", "prepare codex, prepare opencode, leave for opencode"),
        ("key ready key 5", "prepare codex, leave for codex"),
    ]);
}

#[test]
fn a_draft_is_dropped_only_by_a_second_press() {
    check(&[
        ("type key 60", "waits for Draft"),
        ("type key key", "prepare codex"),
        ("type key clear", "prepare codex"),
        ("type key enter 2", "prepare codex"),
        ("menu type key", "prepare codex"),
        ("(switch) type limit 1", "waits for Draft"),
        ("? esc key", "prepare codex"),
        ("type ? key", "waits for Draft"),
        ("up down key", "prepare codex"),
        ("up up down key", "waits for Draft"),
        ("type up down key", "waits for Draft"),
    ]);
}

#[test]
fn running_commands_and_what_the_harness_has_not_saved_are_each_accepted_first() {
    check(&[
        ("server key 60", "waits for Draft"),
        ("server key key", "prepare codex"),
        ("server type key key", "waits for Draft"),
        ("server key esc server-ends 60", ""),
        ("server key enter server-ends 60", ""),
        ("server to-opencode to-opencode", "prepare opencode"),
        ("type to-opencode to-opencode", "waits for Draft"),
        ("(switch) server limit 1", "prepare codex"),
        ("rewind key 60", "waits for Draft"),
        ("rewind key key", "prepare codex"),
        ("rewind enter turn 9 key", "prepare codex"),
        ("rewind turn 9 key", "waits for Draft"),
        ("shift-tab key", "waits for Draft"),
        ("turn 1 shift-tab key", "prepare codex"),
        ("(slow) turn 1 shift-tab key", "waits for Draft"),
    ]);
}

#[test]
fn a_limit_continues_only_where_a_model_can_answer() {
    check(&[
        ("limit 60", ""),
        ("limit 1 key ready", "prepare codex, continue in codex"),
        ("codex-limited limit 1 key ready", "prepare opencode, continue in opencode"),
        ("all-limited limit 1 key ready", "prepare codex, leave for codex"),
        ("refused 1 key ready", "prepare codex, leave for codex"),
        ("(ignore) limit 1 key ready", "prepare codex, leave for codex"),
        ("(switch) limit 1 ready", "prepare codex, continue in codex"),
        ("(switch) stall ready", "prepare codex, continue in codex"),
        ("(switch) all-limited limit 60", ""),
        ("(switch) type limit 1 to-claude clear 60", ""),
    ]);
}

#[test]
fn a_participant_that_fails_is_passed_over_unless_it_was_named() {
    check(&[
        ("key broken ready", "prepare codex, prepare opencode, leave for opencode"),
        ("to-opencode broken", "prepare opencode, ring, cannot switch to opencode: no"),
        ("to-opencode broken enter", "prepare opencode, ring"),
    ]);
}

#[test]
fn a_wait_ends_once_at_the_first_reset_unless_anything_else_has_happened() {
    let waits = |rest: &str| play(&format!("(tell) (wait) all-limited limit 1 {rest}"));
    assert_eq!(waits("600"), "Waits");
    assert_eq!(
        waits("codex-limited 2 ready 60"),
        "prepare opencode, continue in opencode, Waits, Resumes"
    );
    assert_eq!(
        waits("claude-resets 2 ready"),
        "prepare claude, continue in claude, Waits, Resumes"
    );
    assert_eq!(waits("type clear claude-resets 60"), "Waits, StopsWaiting");
    assert_eq!(waits("claude-resets 1 turn 60"), "Waits, StopsWaiting");
    assert_eq!(waits("busy claude-resets idle 60"), "Waits, StopsWaiting");
    assert_eq!(waits("claude-resets 2 busy ready idle 60"), "prepare claude, Waits, StopsWaiting");
}

#[test]
fn the_user_is_told_what_is_done_unasked_at_a_limit() {
    check(&[
        ("(tell) (wait) limit 60", ""),
        ("(tell) (wait) all-limited stall claude-resets 60", "Waits"),
        ("(tell) (switch) limit 1 ready", "prepare codex, continue in codex, Switches"),
        ("(tell) (switch) other-accounts limit 60", "Stuck"),
        ("(switch) other-accounts limit 1 key ready", "prepare codex, continue in codex"),
    ]);
    assert!(play("(tell) (switch) codex-limited limit 1 broken 60").ends_with("Stuck"));
    assert!(play("(tell) (switch) (wait) codex-limited limit 1 broken 60").ends_with("Waits"));
    assert!(play("(tell) (switch) (spent) limit 60").starts_with("giving up"));
}

#[test]
fn a_refused_turn_is_tried_again_once_unless_the_user_is_back() {
    check(&[
        ("refused stuck 1 ready", "prepare claude, leave for claude"),
        ("server refused stuck 1 ready", "prepare claude, leave for claude"),
        ("busy refused stuck 9", ""),
        ("refused type stuck 9", ""),
        ("refused stuck 1 type ready clear 9", "prepare claude"),
        ("refused stuck 1 key ready ready", "prepare claude, prepare codex, leave for codex"),
    ]);
}

#[test]
fn a_harness_that_goes_on_by_itself_is_left_at_its_first_end() {
    assert_eq!(play("busy goes-on key 9"), "waits for Turn");
    assert_eq!(play("busy key goes-on ready"), "prepare codex, leave for codex");
}

#[test]
fn a_loss_that_is_accepted_during_a_goal_does_not_cut_a_round_short() {
    assert_eq!(play("busy type key goes-on"), "waits for Draft");
    assert_eq!(play("busy type key goes-on key"), "waits for Turn");
    assert_eq!(play("busy type key goes-on key goes-on"), "prepare codex");
}

#[test]
fn a_prompt_that_is_queued_behind_a_goal_gets_its_round() {
    assert_eq!(play("busy type enter key goes-on 9"), "waits for Turn");
    assert_eq!(play("busy type enter key goes-on goes-on"), "prepare codex");
}

#[test]
fn a_build_needs_a_plan_that_the_user_has_seen() {
    const NOT_READY: &str = "ring, the plan is not ready; ask again once it is";
    check(&[
        ("planning build ready", "prepare codex, build in codex"),
        ("planning build-here ready", "prepare claude, build in claude"),
        ("busy proposed asking build ready", "prepare codex, build in codex"),
        ("planning busy build idle 9", NOT_READY),
        ("planning busy asking build 9", NOT_READY),
        ("planning type build enter turn 9", ""),
        ("planning type build approved clear 9", ""),
        ("planning type build", "waits for Draft"),
    ]);
}

#[test]
fn the_key_leaves_a_proposed_plan_unanswered() {
    check(&[
        ("busy proposed asking key ready", "prepare codex, leave for codex"),
        ("busy proposed key 9", "waits for Turn"),
    ]);
}

#[test]
fn an_errand_waits_for_what_a_switch_would() {
    check(&[
        ("diff ready", "prepare claude, leave for claude"),
        ("busy proposed asking diff ready", "prepare claude, leave for claude"),
        ("type diff", "waits for Draft"),
        ("server diff diff ready", "prepare claude, leave for claude"),
    ]);
}

#[test]
fn a_waiting_turn_reopens_only_a_harness_that_nobody_is_using() {
    check(&[
        ("turn-waits ready", "prepare claude, leave for claude"),
        ("busy turn-waits 9", ""),
        ("busy turn-waits idle 1", "prepare claude"),
        ("type turn-waits 9", ""),
        ("type turn-waits clear 1", ""),
        ("type turn-waits clear 2", "prepare claude"),
        ("server turn-waits 9", ""),
        ("rewind turn-waits 9", ""),
        ("menu turn-waits 9", ""),
        ("own-menu turn-waits 9", ""),
        ("turn-waits type ready 9", "prepare claude"),
        ("(wait) all-limited limit 1 turn-waits 9", ""),
    ]);
}

#[test]
fn a_return_disturbs_nothing() {
    check(&[
        ("(tell) reset ready", "prepare codex, leave for codex, Returns"),
        ("busy reset 60", ""),
        ("busy reset idle 1", "prepare codex"),
        ("asking reset 60", ""),
        ("menu reset 60", ""),
        ("own-menu reset 60", ""),
        ("sending reset 60", ""),
        ("type reset 60", ""),
        ("type reset clear 1", ""),
        ("type reset clear 2", "prepare codex"),
        ("server reset 60", ""),
        ("rewind reset 60", ""),
        ("limit reset 60", ""),
        ("reset type ready 60", "prepare codex"),
        ("reset stays ready 60", "prepare codex"),
    ]);
}

#[test]
fn a_return_that_has_failed_is_not_tried_again() {
    check(&[("reset broken enter 60", "prepare codex, ring")]);
}

#[test]
fn keys_that_wait_for_the_start_count_as_a_draft() {
    check(&[("type-ahead key 60", "waits for Draft"), ("type-ahead turn-waits 60", "")]);
}
