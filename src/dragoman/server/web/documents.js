// Whole files: picked, or dropped anywhere on the page, and fetched again by a link.

import { postForm } from "./api.js";
import { byId, el, fill } from "./dom.js";
import { loadTerms, terms } from "./glossary.js";
import { chosenPair, nameOf } from "./languages.js";

const [section, picker, jobs] = ["documents", "files", "jobs"].map(byId);
let formats = [];
let queue = Promise.resolve(); // one upload at a time, however many files are dropped

export function offerFormats(suffixes) {
  formats = suffixes;
  section.hidden = formats.length === 0;
  picker.accept = formats.join(",");
  byId("formats").textContent = formats.join(" ");
}

export function watchDocuments() {
  byId("pick").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    [...picker.files].forEach(submit);
    picker.value = "";
  });
  const onFiles = (type, act) =>
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      act(event);
    });
  onFiles("dragover", () => section.classList.add("dropping"));
  onFiles("dragleave", () => section.classList.remove("dropping"));
  onFiles("drop", ({ dataTransfer }) => {
    section.classList.remove("dropping");
    for (const file of dataTransfer.files) {
      if (/\.[ct]sv$/i.test(file.name)) loadTerms(file);
      else if (!section.hidden) submit(file);
    }
  });
}

function submit(file) {
  const pair = chosenPair();
  const job = el("li");
  const show = (...content) => fill(job, el("bdi.name", file.name), " ", content);
  const fail = (message) => show(el("span.failed", message));
  jobs.prepend(job);
  if (!formats.some((suffix) => file.name.toLowerCase().endsWith(suffix))) {
    fail("This kind of file cannot be translated. Save it as one of the kinds above.");
  } else {
    const fields = { file, ...pair, ...(terms().length > 0 && { glossary: asTsv(terms()) }) };
    show(el("span.working", `Translating into ${nameOf(pair.target)}…`));
    queue = queue
      .then(() => postForm("translate_file", fields))
      .then(({ translatedFileUrl }) => show(link(translatedFileUrl, pair.target, fail)))
      .catch((error) => fail(error.message));
  }
  job.scrollIntoView({ block: "nearest" });
}

/** Behind a proxy the server may not know its own address, so only the end of the URL is used. */
function link(url, target, fail) {
  const href = `download_file/${url.split("/download_file/").at(-1)}`;
  const anchor = el("a", { href, download: "" }, `Download in ${nameOf(target)}`);
  // The browser would say only that the download failed.
  anchor.addEventListener("click", async () => {
    const response = await fetch(href, { method: "HEAD" }).catch(() => null);
    if (response?.status === 404) fail("The link has expired. Translate the file again.");
  });
  return anchor;
}

/** With a header and quotes, so that no term can be taken for either. */
function asTsv(pairs) {
  const quoted = (cell) => `"${cell.replaceAll('"', '""')}"`;
  return [["source", "target"], ...pairs].map((row) => row.map(quoted).join("\t")).join("\n");
}
