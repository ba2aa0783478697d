// What useChat needs beside its defaults. It imports nothing, so it fits any version of `ai`.

/**
 * @param {string} api Such as "http://127.0.0.1:7430/api/chat".
 * @param {string} id The chat's id.
 * @param {Record<string, string>} [headers] Such as an Authorization header.
 */
export function turnkeep(api, id, headers = {}) {
  const history = async () => {
    const response = await fetch(`${api}/${id}`, { headers });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  return {
    history,

    /** The SDK's own `stop` only closes the socket, and the turn would go on. */
    stop: () => fetch(`${api}/${id}/stop`, { method: "POST", headers }),

    /**
     * Call it from `onError`. A restart, a lost connection and, in version 6, a retraction each end
     * the stream in an error while the turn goes on. If it has ended meanwhile, the history has it.
     * @param {Error} error
     * @param {{resumeStream: () => Promise<void>, setMessages: (messages: any[]) => void}} chat
     */
    async repair(error, chat) {
      const isFinal = /\(error id |"code":4/.test(error.message);
      if (isFinal) return;
      await new Promise((resolve) => setTimeout(resolve, 300));
      await chat.resumeStream();
      await history().then(chat.setMessages, () => {});
    },
  };
}
