// Why the selected object is where it is.

import { $, el, fill, nameOf, pill, prose, toneOf, toneOfObject, words } from "./dom.js";

// An explanation makes the hub plan the object, so a busy one is asked about at most this often.
const pause = 2000;

let object, close, asked, asking, answer;

function member(c) {
  return el(
    "article",
    {},
    el("div.title", {}, el("h3", {}, c.name), c.state ? pill(toneOf(c.state), c.state) : el("span.muted", {}, c.chosen ? "chosen" : "not chosen")),
    el(
      "dl",
      {},
      [
        [c.chosen ? "Chosen" : "Left out", c.rule],
        ["Replicas", [c.replicas, c.share].filter((piece) => piece !== undefined).join(": ")],
        ["Behind", c.behind],
        ...(c.changes ?? []).map((change) => ["Changed", `${change.fields.map((field) => "`" + field + "`").join(", ")} by ${change.by}`]),
        ["Copy", c.message !== c.behind && c.message],
      ].map(([term, text]) => text && [el("dt", {}, term), el("dd", {}, prose(text))]),
    ),
  );
}

function draw() {
  $("explanation").hidden = !object;
  if (!object) return;
  const e = answer?.key === object.key ? answer : {};
  fill($("explanation"), [object.key, object.reason, object.message, e], () => [
    el("div.title", {}, el("h2", {}, nameOf(object)), el("button.close", { ariaLabel: "Close", title: "Close (Esc)", onclick: close }, "✕")),
    el("p", {}, pill(toneOfObject(object), words(object.reason)), object.namespace && el("span.muted", {}, ` in ${object.namespace}`)),
    !object.ready && el("p", {}, prose(object.message)),
    !e.key && el("p.muted", {}, "Asking the hub…"),
    e.error && el("p.cause", {}, `No explanation: ${e.error}`),
    e.clusters?.length > 0 && el("dl", {}, el("dt", {}, "Policy"), el("dd", {}, e.placement ?? "no placement matches"), e.outranked && [el("dt", {}, "Outranks"), el("dd", {}, e.outranked.join(", "))]),
    e.notes?.map((note) => el("p", {}, prose(note))),
    e.clusters?.toSorted((a, b) => b.chosen - a.chosen).map(member),
  ]);
}

async function ask() {
  if (!object || object === asked || asking) return;
  const mine = (asking = {});
  const { key, group = "", kind, namespace = "", name } = (asked = object);
  let body;
  try {
    const response = await fetch("explain?" + new URLSearchParams({ group, kind, namespace, name }));
    body = await response.json();
    if (!response.ok) body = { error: body.message };
  } catch (error) {
    body = { error: error.message };
  }
  if (asking !== mine) return;
  answer = { ...body, key };
  draw();
  setTimeout(() => {
    if (asking === mine) asking = null;
    ask();
  }, pause);
}

export function showExplanation(selected, onClose) {
  if (selected?.key !== object?.key) {
    asking = asked = null;
    $("explanation").parentElement.scrollTop = 0;
  }
  [object, close] = [selected, onClose];
  draw();
  ask();
}
