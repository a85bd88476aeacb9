// Keeps the user's work in this tab's own storage over a reload, and says so when the kernel can no longer be reached.
const PROBE_EVERY_MS = 5000;
const PROBE_PATIENCE_MS = 20000;
const THIS_PAGE = performance.timeOrigin;
const WAS_RELOADED = performance.getEntriesByType("navigation")[0]?.type === "reload" || document.wasDiscarded;
const IS_APP = "voila" in document.body.dataset;

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function render({ model, el }) {
  const closed = new AbortController();
  const key = `slotwise-draft-${model.get("key")}`;
  const configBox = () => el.closest(".slotwise")?.querySelector(".slotwise-config textarea");
  const banner = make("div", { className: "slotwise-tab-banner", role: "alert" });
  let arriving, isWriter, isStopped, hasEnded;

  // With no parts, the page comes to life again.
  function show(...parts) {
    banner.replaceChildren(...parts);
    parts.length ? el.append(banner) : banner.remove();
    el.classList.toggle("slotwise-stopped", Boolean(isStopped));
    for (const other of el.parentElement?.children ?? []) other.inert = other !== el && parts.length > 0;
  }

  // A draft names its page for as long as that lives, so a copy of the tab, or a second explorer, does not take it.
  function store(page) {
    const typed = configBox()?.value ?? model.get("config");
    const hasTyped = typed !== model.get("config");
    const own = { inputs: model.get("inputs"), change: model.get("change"), typed: hasTyped ? typed : null };
    let isKept = true;
    try {
      if (arriving || hasTyped || model.get("has_work")) {
        sessionStorage.setItem(key, JSON.stringify({ ...(arriving ?? own), page }));
        isWriter = true;
      } else if (isWriter) sessionStorage.removeItem(key);
    } catch {
      isKept = false; // The storage is full.
    }
    el.classList.toggle("slotwise-unsaved", page !== null && (model.get("has_uploads") || !isKept));
  }
  const storeWhileAlive = () => isStopped || store(THIS_PAGE);

  function stop(title, isFinal) {
    if (hasEnded || (isStopped && !isFinal)) return;
    if (!isStopped) store(null);
    [isStopped, hasEnded] = [true, isFinal];
    const again = IS_APP ? "reload this page" : "run the cell again";
    const advice = isFinal
      ? `To go on, ${again}.`
      : `If it was stopped, start it again and ${IS_APP ? "open its new address in this tab" : again}.`;
    const text = [configBox()?.value ?? model.get("config"), model.get("rest")].filter(Boolean).join("\n");
    const parts = [make("b", { textContent: title }), make("p", { textContent: `Nothing below works. ${advice}` })];
    if (text) {
      const box = make("textarea", { value: text, readOnly: true, rows: Math.min(text.split("\n").length, 10) });
      const copy = make("button", { textContent: "Copy your change", className: "jupyter-widgets jupyter-button" });
      copy.onclick = async () => {
        box.select();
        await navigator.clipboard.writeText(text);
        copy.textContent = "Copied";
      };
      parts.push(box, copy);
    } else parts[1].append(" You had made no change.");
    show(...parts);
    const { top, bottom } = el.parentElement.getBoundingClientRect();
    if (top < innerHeight && bottom > 0) banner.scrollIntoView({ block: "nearest" });
  }

  // Only an answer from the kernel shows that this explorer is still in it.
  const onAnswer = ({ hasRestored }) => {
    if (hasRestored) arriving = undefined;
    if (hasEnded || (isStopped && hasRestored)) return;
    isStopped = false;
    show();
    store(THIS_PAGE);
  };

  const { kernel } = model.widget_manager;
  const lose = () => stop(`The ${IS_APP ? "Slotwise" : "Jupyter"} server has stopped, or cannot be reached.`, false);
  const end = () => stop("The Python kernel behind this page has stopped.", true);
  const onStatus = (_, status) => ["restarting", "autorestarting", "terminating", "dead"].includes(status) && end();
  const onConnection = (_, status) => status === "connected" || lose();
  // A server that hangs, or a tunnel to it, closes no socket.
  async function probe() {
    const { baseUrl, init, token } = kernel.serverSettings;
    const headers = token ? { Authorization: `token ${token}` } : {};
    const options = { ...init, headers, signal: AbortSignal.timeout(PROBE_PATIENCE_MS) };
    const answer = await fetch(`${baseUrl}api/kernels/${kernel.id}?no_track_activity=1`, options).catch(() => {});
    if (closed.signal.aborted || hasEnded) return;
    if (answer?.status === 404) end();
    else if (!answer?.ok) lose();
    else if (kernel.connectionStatus === "disconnected") kernel.reconnect().catch(lose);
    else if (isStopped) model.send({});
    setTimeout(probe, PROBE_EVERY_MS);
  }
  // Only Jupyter's own pages show their kernel to a widget.
  if (kernel) {
    kernel.statusChanged.connect(onStatus);
    kernel.connectionStatusChanged.connect(onConnection);
    setTimeout(probe, PROBE_EVERY_MS);
  }

  model.on("msg:custom", onAnswer);
  for (const name of ["inputs", "change", "has_work"]) model.on(`change:${name}`, storeWhileAlive);
  addEventListener("pagehide", () => isStopped || store(null), { signal: closed.signal });
  const draft = JSON.parse(sessionStorage.getItem(key));
  if (draft && (draft.page === null || (draft.page !== THIS_PAGE && WAS_RELOADED))) {
    arriving = draft;
    model.send({ draft });
    show(make("b", { textContent: "Bringing back your inputs and your change…" }));
  }
  store(THIS_PAGE);

  return () => {
    closed.abort();
    kernel?.statusChanged.disconnect(onStatus);
    kernel?.connectionStatusChanged.disconnect(onConnection);
    if (isWriter && !isStopped) sessionStorage.removeItem(key);
  };
}

export default { render };
