//! What Claude Code attaches to a turn for its model. All of it is carried, except known filler.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::records::{Content, Record, field, value};
use super::user_text::{self, UserText};
use crate::conversation::{Event, Image, Message};
use crate::harness::lent_state;

/// The endings of the types that list what Claude can use, or remind it how to.
const FILLER_ENDINGS: &str = "_delta _guidance _instructions _listing _nudge _reminder";

/// About Claude Code itself: its environment, modes, tools, budgets and instruction files.
const FILLER: &str = "\
    auto_mode auto_mode_exit auto_mode_rules budget_usd context_efficiency context_sections \
    coordinator_context date date_change dynamic_skill environment instructions language \
    linked_plugin_tools_note low_resource_notice memory_location_notice memory_update \
    message_sent_at model nested_memory output_style output_token_usage plan_mode plan_mode_exit \
    plan_mode_reentry remote_session_change repl_mcp_needs_auth repl_mcp_servers session_context \
    skill_discovery skill_mention team_context token_usage tool_hosts_correction \
    tool_hosts_notice ultra_effort_enter ultra_effort_exit ultrathink_effort \
    unknown_command_fallback withheld_memory workflow_keyword_request \
    workflow_size_guideline_change";

/// Kept for the screen or for resuming, and never sent.
const UNSENT: &str = "\
    advisor_stripped already_read_file autocheckpointing background_task_status \
    command_permissions companion_intro context_tip current_session_memory deferred_tools_record \
    echo_activities edited_image_file goal_status hook_cancelled hook_deferred_tool \
    hook_error_during_execution hook_non_blocking_error hook_permission_decision \
    hook_system_message max_turns_reached pen_mode_enter pen_mode_exit prompt_snapshot \
    structured_output task_progress teammate_shutdown_batch thinking_drop thinking_stripped todo \
    ultramemory ultrawork_request";

/// Sent by every version, even from a record that does not say in which words.
const SENT: &str = "\
    agent_mention async_hook_response audio_transcript compact_file_reference diagnostics \
    edited_text_file hook_additional_context hook_blocking_error hook_stopped_continuation \
    hook_success invoked_skills mcp_resource opened_file_in_ide pdf_reference plan_file_reference \
    read_truncation_notice relevant_memories selected_lines_in_diff selected_lines_in_ide \
    task_status teammate_mailbox";

/// The hooks whose plain output is sent.
const SPEAKING_HOOKS: &str = "SessionStart UserPromptExpansion UserPromptSubmit";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attachment<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    prompt: Option<&'a RawValue>,
    #[serde(borrow)]
    origin: Option<&'a RawValue>,
    #[serde(borrow)]
    is_meta: Option<&'a RawValue>,
}

/// The conversation in an `attachment` record, and the types of the blocks that it lacks.
/// `is_rendering` says that this transcript records the words of whatever is sent.
pub fn read(record: &Record, is_rendering: bool) -> (Option<Event>, Vec<String>) {
    let Some(attached) = field::<Attachment>(record.attachment) else { return (None, Vec::new()) };
    let event = match attached.kind.as_str() {
        "queued_command" => return queued(&attached),
        "file" | "directory" => value(record.attachment).map(|attached| file(&attached)),
        kind if is_filler(kind) => None,
        kind if record.rendered.is_some() || !is_rendering || is_among(kind, SENT) => {
            note(kind, record)
        }
        _ => None,
    };
    (event, Vec::new())
}

fn is_among(kind: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == kind)
}

fn is_filler(kind: &str) -> bool {
    FILLER_ENDINGS.split(' ').any(|ending| kind.ends_with(ending))
        || is_among(kind, FILLER)
        || is_among(kind, UNSENT)
}

fn queued(attached: &Attachment) -> (Option<Event>, Vec<String>) {
    let Some(Content(blocks)) = field(attached.prompt) else {
        return (None, vec![attached.kind.clone()]);
    };
    let mut message = Message::default();
    let unknown = blocks.into_iter().filter_map(|block| block.add_to(&mut message).err()).collect();
    let event = match user_text::classify(&message.text, attached.origin) {
        _ if message.is_blank() => return (None, unknown),
        UserText::Trigger(note) => user_text::with_images(note, message.images),
        _ if field(attached.is_meta) == Some(true) => user_text::told(message),
        _ => Event::Prompt(message),
    };
    (Some(event), unknown)
}

fn file(attached: &Value) -> Event {
    let name = attached["filename"].as_str().or(attached["path"].as_str()).unwrap_or("A file");
    let (content, file) = (&attached["content"], &attached["content"]["file"]);
    let mut note = Message::new(format!("{name} was attached."));
    match (
        file["content"].as_str().or(content.as_str()),
        file["type"].as_str(),
        file["base64"].as_str(),
    ) {
        (Some(text), ..) => note.add_line(text),
        (None, Some(media_type), Some(base64)) => {
            note.images
                .push(Image { media_type: media_type.to_owned(), base64: base64.to_owned() });
        }
        _ if file["cells"].is_array() => note.add_line(&user_text::spelled_out(&file["cells"])),
        _ => note.add_line("Its content cannot be shown here; read the file if it matters."),
    }
    Event::Note(note)
}

fn note(kind: &str, record: &Record) -> Option<Event> {
    let attached = value(record.attachment)?;
    let hook = attached["hookEvent"].as_str().unwrap_or_default();
    // A stop hook's reason is also in a hidden message.
    if kind == "hook_blocking_error" && hook == "Stop" {
        return None;
    }
    // Each harness is lent the others' instructions for itself.
    let is_lent = |field: &str| attached[field].to_string().contains(lent_state::OPENING);
    if hook == "SessionStart" && (is_lent("content") || is_lent("stdout")) {
        return None;
    }
    if let Some(message) = rendered(record) {
        return Some(user_text::told(message));
    }
    let words = user_text::spelled_out(match kind {
        "hook_success" if !is_among(hook, SPEAKING_HOOKS) => return None,
        "hook_success" | "hook_additional_context" => &attached["content"],
        "hook_blocking_error" => &attached["blockingError"],
        "hook_stopped_continuation" => &attached["message"],
        "async_hook_response" => &attached["response"],
        _ => &attached,
    });
    let label = kind.replace('_', " ");
    (!words.is_empty())
        .then(|| Event::note(format!("Claude Code told its model ({label}):\n{words}")))
}

fn rendered(record: &Record) -> Option<Message> {
    #[derive(Deserialize)]
    struct Part<'a> {
        #[serde(borrow)]
        content: Content<'a>,
    }

    let mut message = Message::default();
    for part in field::<Vec<Part>>(record.rendered)? {
        for mut block in part.content.0 {
            block.text = block.text.as_deref().map(|text| user_text::unwrapped(text).to_owned());
            block.add_or_mention(&mut message);
        }
    }
    (!message.is_blank()).then_some(message)
}
