// A chat page with no back end of its own. See docs/use-chat.md.

import { useChat } from "@ai-sdk/react";
import { DefaultChatTransport, isToolUIPart } from "ai";
import { createRoot } from "react-dom/client";
import { turnkeep } from "./turnkeep.js";

const query = new URLSearchParams(location.search);
const api = query.get("api") ?? "http://127.0.0.1:7430/api/chat";
const id = query.get("chat") ?? "example";
const server = turnkeep(api, id);

/** @param {{saved: import("ai").UIMessage[]}} props */
function Page({ saved }) {
  /** @type {import("@ai-sdk/react").UseChatHelpers<import("ai").UIMessage>} */
  const chat = useChat({
    id,
    messages: saved,
    resume: true,
    transport: new DefaultChatTransport({ api }),
    onError: (error) => server.repair(error, chat),
  });

  /** @type {(card: string, approved: boolean) => Promise<void>} */
  const answer = async (card, approved) => {
    await chat.addToolApprovalResponse({ id: card, approved });
    await chat.sendMessage();
  };

  return (
    <main>
      {chat.messages.map((message) => (
        <article key={message.id} style={{ whiteSpace: "pre-wrap" }}>
          <b>{message.role}: </b>
          {message.parts.map((part, index) => {
            if (part.type === "text") return part.text;
            if (!isToolUIPart(part) || part.state !== "approval-requested") return null;
            return (
              <p key={index}>
                {part.type} {JSON.stringify(part.input)}
                <button onClick={() => answer(part.approval.id, true)}>Approve</button>
                <button onClick={() => answer(part.approval.id, false)}>Decline</button>
              </p>
            );
          })}
        </article>
      ))}
      <p role="status">{chat.error?.message ?? chat.status}</p>
      <form action={(form) => void chat.sendMessage({ text: String(form.get("text")) })}>
        <input name="text" aria-label="Message" required />
        <button>Send</button>
        <button type="button" onClick={server.stop}>Stop</button>
        <button type="button" onClick={() => chat.regenerate()}>Regenerate</button>
      </form>
    </main>
  );
}

createRoot(document.body).render(<Page saved={await server.history()} />);
