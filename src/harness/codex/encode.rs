//! Writes events as rollout lines: once for the model, and once for the screen.

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::decode::{Anchor, Decoder};
use super::items::{self, user_item};
use super::records::CUT;
use crate::conversation::{Event, Key, Message, caption, tokens_in};
use crate::harness::calls::CallIds;
use crate::harness::jsonl::push_line;
use crate::harness::{Delivery, Outgoing, Rewind, Step, native_time};

/// Appends `delivery` to the rollout that `read` has read to its end.
pub fn encode(
    thread_id: &str,
    read: &Decoder,
    delivery: &Delivery,
    out: &mut Vec<u8>,
) -> Result<()> {
    let is_paginated = read.is_paginated == Some(true);
    let mut writer = Writer {
        thread_id,
        delivery,
        timestamp: native_time(delivery.stamp.at),
        mint: Box::new(delivery.stamp.minter()),
        call_ids: CallIds::of(delivery),
        ordinal: is_paginated.then_some(read.next_ordinal),
        open_turn: read.has_open_copy().then(|| read.current.id.clone()),
        is_unanswered: read.tail.is_unanswered() && delivery.rewind.is_none(),
        out,
    };
    if let Some(rewind) = &delivery.rewind {
        let anchor: Anchor = serde_json::from_str(&rewind.anchor)?;
        let turns =
            read.turns_since(&anchor).context("the turns to roll back cannot be counted")?;
        writer.end_turn()?;
        writer.line(
            "event_msg",
            Some(if rewind.is_resend { Rewind::RESEND } else { CUT }),
            json!({ "type": "thread_rolled_back", "num_turns": turns }),
        )?;
    }
    if let Some(note) = &delivery.opening_note {
        writer.fill_in_answer()?;
        for item in items::opening_note(note, delivery.is_strict) {
            writer.line("response_item", None, item)?;
        }
    }
    let mut steps = delivery.steps.iter().peekable();
    while let Some(step) = steps.next() {
        match step {
            Step::Event(first) => {
                let mut run = vec![first];
                while let Some(Step::Event(next)) = steps.peek()
                    && are_one_run(delivery, first, next)
                {
                    run.push(next);
                    steps.next();
                }
                let is_final = match steps.peek() {
                    Some(Step::Event(next)) => ends_the_work(next),
                    Some(Step::Compaction { .. }) => true,
                    None => delivery.ends_turn,
                };
                writer.events(&run, phase(is_final))?;
            }
            Step::Compaction { key, summary, kept } => {
                writer.compaction(key.unwrap_or(CUT), summary, kept)?
            }
        }
    }
    if delivery.ends_turn {
        writer.fill_in_answer()?;
        writer.end_turn()?;
    }
    Ok(())
}

fn are_one_run(delivery: &Delivery, earlier: &Outgoing, next: &Outgoing) -> bool {
    matches!(earlier.event, Event::Tool(_)) && delivery.continues_run(next)
}

/// Whether the model had stopped before `next`.
fn ends_the_work(next: &Outgoing) -> bool {
    next.opens_turn || is_users(next)
}

fn is_users(outgoing: &Outgoing) -> bool {
    !matches!(outgoing.event, Event::Answer(_) | Event::Tool(_))
}

/// Without it, a model takes the remarks between calls for final answers, and learns to stop early.
fn phase(is_final: bool) -> &'static str {
    if is_final { "final_answer" } else { "commentary" }
}

struct Writer<'a> {
    thread_id: &'a str,
    delivery: &'a Delivery,
    timestamp: String,
    mint: Box<dyn FnMut(Key) -> String>,
    call_ids: CallIds,
    /// The next one; a legacy rollout has none.
    ordinal: Option<u64>,
    open_turn: Option<String>,
    /// The model gets no answer after the last prompt, note or result.
    is_unanswered: bool,
    out: &'a mut Vec<u8>,
}

#[derive(Serialize)]
struct Envelope<'a> {
    timestamp: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    ordinal: Option<u64>,
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tandem: Option<String>,
    payload: Value,
}

impl Writer<'_> {
    fn line(&mut self, kind: &str, key: Option<Key>, payload: Value) -> Result<()> {
        let tandem = key.map(|key| key.to_string());
        push_line(
            self.out,
            &Envelope { timestamp: &self.timestamp, ordinal: self.ordinal, kind, tandem, payload },
        )?;
        self.ordinal = self.ordinal.map(|ordinal| ordinal.saturating_add(1));
        Ok(())
    }

    fn ensure_turn(&mut self, key: Key) -> Result<()> {
        if self.open_turn.is_none() {
            let id = (self.mint)(key);
            self.line("event_msg", None, json!({ "type": "task_started", "turn_id": id }))?;
            self.open_turn = Some(id);
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<()> {
        let Some(id) = self.open_turn.take() else { return Ok(()) };
        self.line(
            "event_msg",
            None,
            json!({ "type": "task_complete", "turn_id": id, "last_agent_message": null }),
        )
    }

    /// The filler that a strict provider needs before the user's next message, if any.
    fn missing_answer(&mut self) -> Option<Value> {
        let is_missing = self.delivery.is_strict && self.is_unanswered;
        self.is_unanswered = false;
        is_missing.then(items::filler)
    }

    fn fill_in_answer(&mut self) -> Result<()> {
        self.missing_answer().map_or(Ok(()), |filler| self.line("response_item", None, filler))
    }

    /// Shows `item`, or in a legacy rollout its counterpart, if it has one.
    fn show(
        &mut self,
        key: Key,
        mut item: Value,
        legacy: impl FnOnce() -> Option<Value>,
    ) -> Result<()> {
        if self.ordinal.is_none() {
            return legacy().map_or(Ok(()), |event| self.line("event_msg", None, event));
        }
        item["id"] = json!((self.mint)(key));
        let mut event = json!({ "type": "item_completed", "thread_id": self.thread_id, "turn_id": self.open_turn });
        event["item"] = item;
        self.line("event_msg", None, event)
    }

    /// Writes one event, or a run of calls.
    fn events(&mut self, run: &[&Outgoing], phase: &str) -> Result<()> {
        let Some(first) = run.first() else { return Ok(()) };
        if is_users(first) {
            self.fill_in_answer()?;
        }
        if first.opens_turn {
            self.end_turn()?;
        }
        self.ensure_turn(first.key)?;
        for (key, item) in self.model_items(run, phase) {
            self.line("response_item", Some(key), item)?;
        }
        run.iter().try_for_each(|outgoing| self.show_event(outgoing, phase))
    }

    fn show_event(&mut self, outgoing: &Outgoing, phase: &str) -> Result<()> {
        let key = outgoing.key;
        match &outgoing.event {
            Event::Prompt(message) => self.show_user(key, &with_image_labels(message)),
            Event::Note(message) | Event::Compaction(message) => {
                self.show_user(key, &caption(&message.text))
            }
            Event::Answer(Message { text, .. }) => {
                let item = json!({ "type": "AgentMessage", "content": [{ "type": "Text", "text": text }], "phase": phase });
                let legacy = || json!({ "type": "agent_message", "message": text, "phase": phase });
                self.show(key, item, || Some(legacy()))
            }
            Event::Tool(used) if self.ordinal.is_some() => {
                self.show(key, items::screen_item(used, &self.delivery.cwd), || None)
            }
            Event::Tool(_) => Ok(()),
        }
    }

    fn show_user(&mut self, key: Key, text: &str) -> Result<()> {
        let item = json!({ "type": "UserMessage", "content": [{ "type": "text", "text": text }] });
        self.show(key, item, || Some(json!({ "type": "user_message", "message": text })))
    }

    /// The items for one event or a run of calls, each with its event's key.
    fn model_items(&mut self, run: &[&Outgoing], phase: &str) -> Vec<(Key, Value)> {
        let mut said = Vec::new();
        let mut outputs = Vec::new();
        for &&Outgoing { key, ref event, .. } in run {
            self.is_unanswered = !matches!(event, Event::Answer(_));
            let item = match event {
                Event::Prompt(message) | Event::Note(message) | Event::Compaction(message) => {
                    user_item(message)
                }
                Event::Answer(message) => items::assistant_item(&message.text, phase),
                Event::Tool(used) => {
                    let call_id = self.call_ids.next(key, &(self.mint)(key));
                    let [call, output] = items::call_items(used, &call_id, self.delivery.is_strict);
                    outputs.push((key, output));
                    call
                }
            };
            said.push((key, item));
        }
        said.extend(outputs);
        said
    }

    fn compaction(&mut self, key: Key, summary: &str, kept: &[Outgoing]) -> Result<()> {
        self.ensure_turn(key)?;
        let mut history = vec![user_item(&Message::new(summary))];
        self.is_unanswered = true;
        let delivery = self.delivery;
        let mut runs =
            kept.chunk_by(|earlier, next| are_one_run(delivery, earlier, next)).peekable();
        while let Some(run) = runs.next() {
            if is_users(&run[0]) {
                history.extend(self.missing_answer());
            }
            let is_final = runs.peek().is_none_or(|next| ends_the_work(&next[0]));
            let items = self.model_items(&Vec::from_iter(run), phase(is_final));
            history.extend(items.into_iter().map(|(_, item)| item));
        }
        self.line(
            "compacted",
            Some(key),
            json!({ "message": summary, "replacement_history": history }),
        )?;
        // Codex goes by its last count, and would otherwise compact again at once.
        let tokens = tokens_in(summary) + kept.iter().map(|kept| kept.event.tokens()).sum::<u64>();
        let usage = json!({ "input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 0,
                            "reasoning_output_tokens": 0, "total_tokens": tokens });
        let info = json!({ "total_token_usage": usage, "last_token_usage": usage, "model_context_window": null });
        self.line(
            "event_msg",
            None,
            json!({ "type": "token_count", "info": info, "rate_limits": null }),
        )?;
        self.show(key, json!({ "type": "ContextCompaction" }), || {
            Some(json!({ "type": "context_compacted" }))
        })
    }
}

fn with_image_labels(message: &Message) -> String {
    let labels = (1..=message.images.len()).map(|number| format!("[Image #{number}]"));
    let missing = labels.filter(|_| !message.text.contains("[Image #"));
    std::iter::once(message.text.clone()).chain(missing).collect::<Vec<_>>().join(" ")
}
