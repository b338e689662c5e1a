//! What holds for every form: known values, calls, and any input at all.

use serde_json::json;

use super::super::{LONGEST_KIND, Masks, has_mask};
use super::{START, masked, random};
use crate::conversation::{Event, Message, Outcome, Tool, ToolUse};

fn masked_knowing(name: &str, value: &str, text: &str) -> String {
    let mut text = text.to_owned();
    Masks::from_variables([(name, value)]).mask_text(&mut text);
    text
}

#[test]
fn a_configured_secret_is_masked_wherever_it_appears() {
    for (name, value) in [
        ("ANTHROPIC_AUTH_TOKEN", "correct-horse-battery"),
        ("GATEWAY_KEY", "hunter2hunter2"),
        ("GATEWAY", &random(32)),
    ] {
        let result = masked_knowing(name, value, &format!("a{value}z"));
        assert_eq!(result, "a[tandem: configured secret withheld]z", "{name}");
    }
}

#[test]
fn the_secret_part_of_a_configured_value_is_masked_by_itself() {
    let secret = random(24);
    for (name, value) in [
        ("HTTPS_PROXY", format!("http://me:{secret}@proxy:3128")),
        ("ANTHROPIC_CUSTOM_HEADERS", format!("X-Team: core\nX-Gateway: {secret}")),
    ] {
        assert!(has_mask(&masked_knowing(name, &value, &secret)), "{name}");
    }
}

#[test]
fn other_configured_values_stay() {
    for (name, value) in [
        ("ANTHROPIC_BASE_URL", "https://gateway.example/v1"),
        ("ANTHROPIC_MODEL", "claude-sonnet-4-5-20250929"),
        ("FALLBACK", "us.anthropic.claude-opus-4-1-20250805-v1:0"),
        ("CLAUDE_CODE_USE_BEDROCK", "1"),
        ("MAX_THINKING_TOKENS", "10000000"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/account"),
        ("AZURE_TENANT_ID", "0193b0c4-7e2a-7c3d-9f00-5b1e2d3c4a5f"),
        ("OPENAI_API_KEY", "lm-studio"),
        ("OPENAI_API_KEY", ""),
    ] {
        assert_eq!(masked_knowing(name, value, value), value);
    }
}

#[test]
fn an_argument_is_known_by_its_name() {
    let input = json!({
        "headers": { "Authorization": format!("Basic {}", random(40)) },
        "aws_secret_access_key": random(40),
        "env": [{ "name": "API_TOKEN", "value": random(40) }],
    });
    let tool = Tool::Other { name: "fetch".to_owned(), input };
    let mut event = Event::Tool(ToolUse::new(tool, Outcome::default()));
    assert_eq!(Masks::from_variables([]).mask_event(&mut event), 3);
}

#[test]
fn a_masked_event_is_not_masked_again() {
    let masks = Masks::from_variables([("DB_PASSWORD", "password withheld")]);
    let mut event = Event::Note(Message::new("PASSWORD=hunter2"));
    masks.mask_event(&mut event);
    assert_eq!(masks.mask_event(&mut event), 0);
}

#[test]
fn the_mask_of_every_vendors_token_is_recognised() {
    for format in super::super::vendors::FORMATS {
        assert!(format.kind.len() <= LONGEST_KIND);
        assert!(has_mask(&format!("[tandem: {} withheld]", format.kind)), "{}", format.kind);
    }
}

#[test]
fn words_of_tandems_are_no_mask() {
    assert!(!has_mask("[tandem] A credential was withheld] [tandem: {kind} withheld]"));
}

#[test]
fn a_vendors_name_for_a_token_wins() {
    let result = masked(&format!("TOKEN=ghp_{}", random(36)));
    assert_eq!(result, "TOKEN=[tandem: GitHub token withheld]");
}

#[test]
fn masking_any_mixture_of_forms_again_changes_nothing() {
    let pieces = "password|PASSWORD=|token|api_key|name: |value: |Bearer |Basic |cookie: sid=\
                  |curl | -u | -p|mysql|://|@|:|=|/|,|;|&|.|\"|'|\\|\\n|\n| |é|…|\x1b[m|ghp_|sk-\
                  |AKIA|eyJ|8Q~|:AA|:5432:|@tcp(|PRIVATE KEY-----|-----END \
                  |echo | -su|sudo -S|sqlplus |${|:-|}|auth=(|_PW\
                  |hunter2|host.com|(|>|<|[|]";
    let long = random(40);
    let pieces: Vec<&str> = pieces.split('|').chain(["|", START, &long, &long]).collect();
    let mut state = 1_u64;
    for _ in 0..20_000 {
        let mut text = String::new();
        for _ in 0..12 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            text += pieces[(state >> 33) as usize % pieces.len()];
        }
        let once = masked(&text);
        assert_eq!(masked(&once), once, "{text:?}");
    }
}
