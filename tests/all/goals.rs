//! The key while a harness goes on by itself, turn after turn.

use crate::real::{Real, switch_to, wait_for_tui};
use crate::world::wait_until;

#[test]
fn real_the_key_leaves_a_codex_that_pursues_a_goal_and_the_next_agent_knows_the_goal() {
    let real = Real::with(&["claude", "codex"]);
    let terminal = real.terminal(&["codex"]);
    wait_for_tui(&terminal, "codex");
    terminal.type_line("/goal make it fast");
    wait_until("Codex has gone on by itself", || real.requests("codex").len() > 1);
    switch_to(&terminal, "claude");
    assert_eq!(real.say(&terminal, "claude", "go on").count("/goal make it fast"), 1);
}
