// Takes the place of MkDocs' search, which cannot run from disk and reads the dash of an option as "not".
// It looks for the words just as they are typed, in any case.

const MOST_RESULTS = 40;
const EXCERPT_CHARACTERS = 240;
const box = document.getElementById("mkdocs-search-query");
const results = document.getElementById("mkdocs-search-results");

const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const plain = (html) => new DOMParser().parseFromString(html, "text/html").body.textContent;

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// A whole word counts for more than a part of one, and a heading for more than the text.
function score(section, word) {
  const whole = new RegExp(`(?<![\\w-])${literal(word)}(?![\\w-])`, "gi");
  const count = (text) => (text.match(whole) ?? []).length;
  const inTitle = section.title.toLowerCase().includes(word) ? 4 : 0;
  return inTitle + 10 * count(section.title) + Math.min(count(section.text), 5);
}

function excerpt(text, words) {
  const anyWord = new RegExp(`(${words.map(literal).join("|")})`, "i");
  const start = text.lastIndexOf(" ", text.search(anyWord) - EXCERPT_CHARACTERS / 3) + 1;
  const end = start + EXCERPT_CHARACTERS;
  const shown = `${start ? "… " : ""}${text.slice(start, end)}${end < text.length ? " …" : ""}`;
  return element("p", ...shown.split(anyWord).map((part, place) => (place % 2 ? element("mark", part) : part)));
}

function show(sections, query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = sections
    .filter((section) => words.length && words.every((word) => section.searched.includes(word)))
    .map((section) => ({ ...section, score: words.reduce((sum, word) => sum + score(section, word), 0) }))
    .sort((one, other) => other.score - one.score);
  const articles = found.slice(0, MOST_RESULTS).map((section) => {
    const link = element("a", section.page === section.title ? section.title : `${section.page}: ${section.title}`);
    link.href = section.location;
    return element("article", element("h3", link), excerpt(section.text, words));
  });
  const cut = found.length > MOST_RESULTS ? ` These are the best ${MOST_RESULTS}.` : "";
  const count = `${found.length || "No"} ${found.length === 1 ? "section matches" : "sections match"}.${cut}`;
  results.replaceChildren(element("p", words.length ? count : "Type a word, a knob or an option."), ...articles);
}

// index.js calls this. The index has an entry for each page, and one for each heading on it.
function startSearch(entries) {
  const pageTitles = new Map(entries.map((entry) => [entry.location, entry.title]));
  const sections = entries
    .filter((entry) => entry.location.includes("#"))
    .map(({ location, ...entry }) => {
      const [page, title] = [pageTitles.get(location.split("#")[0]), entry.title].map(plain);
      const text = entry.text.replace(/ ([,.:;)])(?= |$)/g, "$1");
      return { location, page, title, text, searched: `${title} ${text}`.toLowerCase() };
    });
  box.value ||= new URLSearchParams(window.location.search).get("q") ?? "";
  box.addEventListener("input", () => show(sections, box.value));
  show(sections, box.value);
}

if (results) {
  document.head.append(Object.assign(document.createElement("script"), { src: "search/index.js" }));
}
