// When the evidence changes under a reader, show how, and accept no decision until they have read it.
// A form marked data-decision arrives with the present evidence, and is given back that which was read.
import { morph } from "./morph.js";

const UNLISTED = "A detail has changed, such as which objects a gate names, or for which step. Read the gates again.";

export function guardEvidence() {
  const notice = document.getElementById("evidence-changed");
  if (!notice) return () => {};
  const acknowledge = notice.querySelector("button");
  let form, present, read;

  const arrive = () => {
    form = document.querySelector("[data-decision]");
    present = form && { digest: form.elements.evidence.value, seen: form.elements.seen.value };
    // Until there is something to decide, there is nothing to have misread.
    if (!read && form?.querySelector("button:enabled")) read = present;
    show();
  };

  const show = () => {
    const unread = Boolean(form && read && read.digest !== present.digest);
    notice.hidden = !unread;
    form?.classList.toggle("unread", unread);
    if (form && read) {
      const sent = unread ? read : present;
      form.elements.evidence.value = sent.digest;
      form.elements.seen.value = sent.seen;
    }
    if (!unread) return;
    acknowledge.value = present.digest;
    morph(notice.querySelector("ul"), list(changes(read, present)));
  };

  acknowledge.addEventListener("click", (event) => {
    if (event.defaultPrevented) return; // It changed again under the pointer.
    read = present;
    show();
  });
  document.addEventListener("submit", (event) => {
    if (!event.target.matches(".unread")) return;
    event.preventDefault();
    acknowledge.focus();
  });
  arrive();
  return arrive;
}

function changes(...versions) {
  const [before, after] = versions.map(({ seen }) => new Set(JSON.parse(seen)));
  const lines = [
    ...[...after].filter((line) => !before.has(line)).map((line) => `New: ${line}`),
    ...[...before].filter((line) => !after.has(line)).map((line) => `Gone: ${line}`),
  ];
  return lines.length ? lines : [UNLISTED];
}

function list(lines) {
  const items = document.createDocumentFragment();
  for (const textContent of lines) items.append(Object.assign(document.createElement("li"), { textContent }));
  return items;
}
