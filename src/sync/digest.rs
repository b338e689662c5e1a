//! The summary that stands for older turns after a cut. No model writes it: it quotes.

use anyhow::Result;

use crate::conversation::{Event, PlanStep, StepStatus, Tool, ToolUse, tokens_in};
use crate::convert::limits::shorten_to_tokens;
use crate::store::{Header, Kind, Replica, Seq, Store};

/// Gives an event as the target may see it.
type Convert<'a> = &'a mut dyn FnMut(&Header) -> Result<Vec<Event>>;

/// Summarises the conversation up to `through` in about `tokens`. `files` lists those that it has changed.
pub fn write(
    store: &Store,
    replica: &Replica,
    through: Seq,
    tokens: u64,
    mut files: String,
    convert: Convert,
) -> Result<String> {
    let conversation = replica.conversation;
    let one_in = |parts: u64| (tokens / parts).max(50);
    let log = format!("tandem log --session {}", replica.session);
    let mut digest = format!(
        "[tandem] The conversation outgrew the context window, so this digest stands for its older turns, \
         without their tool output. Nothing is lost: run `{log} --turn N` to read a turn in full, or \
         `{log} --grep TEXT` to search. tandem's `search_history` tool does both. A \"[via ...]\" tag names the agent that the user was working with.\n"
    );
    let mut section = |title: &str, text: String| {
        if !text.is_empty() {
            digest.push_str(&format!("\n## {title}\n{text}\n"));
        }
    };
    let opening =
        store.first_of(conversation, Kind::Prompt)?.filter(|opening| opening.seq <= through);
    let opening_text =
        opening.as_ref().map(|header| quote(header, one_in(6), convert)).transpose()?;
    let summary = store.last_of(conversation, Kind::Compaction, through)?;
    let summary_text = summary.map(|header| quote(&header, one_in(3), convert)).transpose()?;
    shorten_to_tokens(&mut files, one_in(8));
    let mut plan = open_plan(store, replica, through, convert)?;
    shorten_to_tokens(&mut plan, one_in(8));
    let opening_text = opening_text.unwrap_or_default();
    let summary_text = summary_text.unwrap_or_default();
    let spent: u64 =
        [&opening_text, &summary_text, &files, &plan].map(|text| tokens_in(text)).iter().sum();
    let after = opening.map_or(Seq::START, |opening| opening.seq);
    let exchanges =
        exchanges(store, replica, (after, through), tokens.saturating_sub(spent), convert)?;
    section("The opening request", opening_text);
    section("An agent's own summary of the earlier work", summary_text);
    section("Prompts and answers", exchanges);
    section("Files changed, latest first", files);
    section("The open plan", plan);
    Ok(digest)
}

fn quote(header: &Header, tokens: u64, convert: Convert) -> Result<String> {
    let texts: Vec<String> =
        convert(header)?.iter().map(|event| event.message().text.clone()).collect();
    let mut text = texts.join("\n");
    shorten_to_tokens(&mut text, tokens);
    Ok(text)
}

fn open_plan(store: &Store, replica: &Replica, through: Seq, convert: Convert) -> Result<String> {
    let plan = store.last_of(replica.conversation, Kind::Plan, through)?;
    Ok(match plan.map(|header| convert(&header)).transpose()?.unwrap_or_default().pop() {
        Some(Event::Tool(ToolUse { tool: Tool::Plan { steps }, .. }))
            if steps.iter().any(|step| step.status != StepStatus::Completed) =>
        {
            PlanStep::checklist(&steps)
        }
        _ => String::new(),
    })
}

/// The newest prompts that fit, then the last answer of as many of their turns as still fit.
fn exchanges(
    store: &Store,
    replica: &Replica,
    (after, through): (Seq, Seq),
    mut room: u64,
    convert: Convert,
) -> Result<String> {
    let mut prompts: Vec<Header> = Vec::new();
    let mut answers: Vec<Header> = Vec::new();
    for header in store.backwards(replica.conversation, through) {
        let header = header?;
        // Each quotation takes some tokens, so no more than this can fit.
        if header.seq <= after || prompts.len() as u64 > room / 10 {
            break;
        }
        match header.kind {
            Kind::Prompt => prompts.push(header),
            Kind::Answer if answers.last().is_none_or(|later| later.turn != header.turn) => {
                answers.push(header)
            }
            _ => {}
        }
    }
    let mut lines = Vec::new();
    // Prompts leave a third of the room to the answers.
    for (headers, who, reserve) in [(prompts, "User", room / 3), (answers, "Agent", 0)] {
        let limit = ((room - reserve.min(room)) / headers.len().max(1) as u64).clamp(100, 2000);
        for header in headers {
            let line = format!("[turn {}] {who}: {}", header.turn, quote(&header, limit, convert)?);
            let Some(left) = room.checked_sub(tokens_in(&line)).filter(|&left| left >= reserve)
            else {
                break;
            };
            room = left;
            lines.push((header.seq, line));
        }
    }
    lines.sort_unstable();
    Ok(lines.into_iter().map(|(_, line)| line).collect::<Vec<_>>().join("\n"))
}
