//! One conversation through the real adapters of all five harnesses.

use super::client::{Editor, value_of};
use crate::real::Real;

const RING: [&str; 5] = ["claude", "codex", "opencode", "copilot", "pi"];

#[test]
fn real_a_thread_can_begin_in_each_harness() {
    let real = Real::with_every_harness().with_adapters();
    for name in RING {
        let mut editor =
            Editor::start(real.command(crate::world::TANDEM, &["acp", "--active", name]));
        let opened = editor.open("session/new", None).unwrap();
        assert_eq!(value_of(&opened, "harness"), name);
        editor.say(opened["sessionId"].as_str().unwrap(), &format!("hello {name}"));
        real.last_request(name).assert_count(&format!("hello {name}"), 1);
        assert!(real.tandem(&["log"]).contains(&format!("hello {name}")));
    }
}
