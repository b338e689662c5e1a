// Runs inside opencode 1 for one launch. It keeps the lent instructions in the system prompt as they
// were, and adds the changes to every request, as toolkit/dated_notes.rs describes.
import { readFileSync } from "node:fs";

// The files that lending.rs names.
interface Options {
  current: string;
  first: string | null;
  notes: string;
}
interface Note {
  since: number;
  text: string;
}
// As much of opencode's message as is used here.
interface Message {
  info: { role: string; sessionID: string; time: { created: number } };
  parts: object[];
}

// opencode reads the messages anew for each request, so its session holds none of this.
function addNotes(messages: Message[], notes: Note[]): void {
  const users = messages.filter(({ info }) => info.role === "user");
  const texts = new Map<Message, string>();
  for (const { since, text } of notes) {
    const message = users.find(({ info }) => info.time.created >= since) ?? users.at(-1);
    if (message) texts.set(message, text);
  }
  for (const [message, text] of texts) {
    const parts = [...message.parts, { type: "text", text, synthetic: true }];
    messages[messages.indexOf(message)] = { ...message, parts };
  }
}

async function server(_: unknown, options: Options): Promise<object> {
  const notes: Note[] = JSON.parse(readFileSync(options.notes, "utf8"));
  // The sessions whose next request asks for a summary. That gets no instructions, and a summary
  // that quoted a note would carry it to other harnesses.
  const compacting = new Set<string>();
  return {
    async config(config: { instructions?: string[] }) {
      const replace = (file: string): string | string[] =>
        file === options.current ? (options.first ?? []) : file;
      config.instructions = config.instructions?.flatMap(replace);
    },
    async "experimental.session.compacting"({ sessionID }: { sessionID: string }) {
      compacting.add(sessionID);
    },
    async "experimental.chat.messages.transform"(_input: unknown, { messages }: { messages: Message[] }) {
      // Only a request for a summary can be empty, and it does not tell whose it is.
      if (!messages.length) compacting.clear();
      else if (!compacting.delete(messages[0].info.sessionID)) addNotes(messages, notes);
    },
  };
}

export default { id: "tandem-lent-instructions", server };
