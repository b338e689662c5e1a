//! The commands that tandem gives to an interface. Each has its model call a tool of tandem's server.

use crate::harness::Skill;

pub fn all() -> Vec<Skill> {
    vec![
        command(
            "tandem-review",
            "Have another agent review the changes",
            "Call tandem's `review` tool once. If the user's words name a reviewer or a base, pass them as `on` \
         and `base`, and the rest as `focus`. Then say briefly which findings you agree with, and change nothing.",
        ),
        command(
            "second-opinion",
            "Ask another agent what it thinks",
            "Call one of tandem's `ask_` tools once: that of the agent that the user's words name, or else of one \
         that is not you. Pass on their question, or without one ask what it thinks of the latest work. Tell \
         it to change nothing. Then say briefly where you agree.",
        ),
    ]
}

fn command(name: &str, description: &str, instruction: &str) -> Skill {
    Skill {
        name: name.to_owned(),
        description: description.to_owned(),
        body: format!("{instruction}\n\nThe user's words: $ARGUMENTS"),
        is_manual: true,
        ..Skill::default()
    }
}
