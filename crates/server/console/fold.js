// From a stream's events, or from history's chunks, to the parts of a message.

/** @typedef {{kind: string, text?: string, value?: any, name?: string}} Part */

/**
 * Folds one event into `parts`. A snapshot replaces them.
 * @param {Part[]} parts
 * @param {any} event
 */
export function apply(parts, event) {
  if (event.resumeSnapshot) parts.length = 0;
  for (const inner of event.resumeSnapshot?.events ?? []) apply(parts, inner);
  for (const kind of ["text", "thought"]) {
    const [text, last] = [event[`${kind}Chunk`], parts.at(-1)];
    if (text && last?.kind === kind) last.text += text;
    else if (text) parts.push({ kind, text });
  }
  for (const kind of ["toolCall", "toolResponse", "confirmationRequest", "uiEvent"]) {
    if (event[kind]) parts.push({ kind, value: event[kind] });
  }
  if (event.optionQuestionsChunk) parts.push({ kind: "optionQuestions", value: event.optionQuestionsChunk });
  if (event.status?.code && event.sequenceNumber) parts.push({ kind: "abandoned", value: event.status });
  if (event.artifactChunk) addToArtifact(parts, event.artifactChunk);
}

/**
 * @param {Part[]} parts
 * @param {any} chunk
 */
function addToArtifact(parts, chunk) {
  const known = parts.findLast((part) => part.value?.artifactId === chunk.artifactId);
  const contentDelta = (known?.value.contentDelta ?? "") + (chunk.contentDelta ?? "");
  if (known) known.value = { ...known.value, ...chunk, contentDelta };
  else parts.push({ kind: "artifact", value: chunk });
}

/**
 * @param {any} message
 * @returns {Part[]}
 */
export function partsOf(message) {
  const chunks = /** @type {any[]} */ (message.chunks ?? []);
  const files = /** @type {string[]} */ (message.attachedGcsUris ?? []);
  const parts = chunks.map(({ text, thought, payload, typedPayload }) => {
    if (typedPayload) return { kind: typedPayload.type, value: typedPayload.value, name: typedPayload.displayName };
    if (payload) return { kind: "payload", value: payload };
    return thought ? { kind: "thought", text: thought } : { kind: "text", text: text ?? "" };
  });
  return [...parts, ...files.map((uri) => ({ kind: "attachment", value: uri }))];
}
