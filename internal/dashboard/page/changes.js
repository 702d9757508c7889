// Held changes and staged rollouts.

import { $, count, el, fill, nameOf, pill, prose, toneOf, words } from "./dom.js";

// A list names this many, and counts the rest.
const mostListed = 20;

const link = (object, select) =>
  el("button.link", { onclick: () => select(object.key) }, object.namespace && el("span.muted", {}, object.namespace + " "), nameOf(object));
const more = (n, listed) => n > listed && el("p.muted", {}, `and ${(n - listed).toLocaleString("en")} more`);
const heading = (text, n) => el("h2", {}, text, n > 0 && el("span.badge", {}, n));
const brief = ({ key, kind, namespace, name }) => ({ key, kind, namespace, name });

export function showHolds(objects, select) {
  const holds = [...Map.groupBy(objects.filter((o) => o.hold), (o) => o.hold.id)].map(([id, held]) => ({
    id,
    reason: held[0].hold.reason,
    objects: held.length,
    remove: held.reduce((n, o) => n + (o.hold.remove?.length ?? 0), 0),
    add: held.reduce((n, o) => n + (o.hold.add?.length ?? 0), 0),
    first: held.slice(0, 5).map((o) => ({ ...brief(o), ...o.hold })),
  }));
  fill($("holds"), holds, () => [
    heading("Held changes", holds.length),
    holds.length === 0 && el("p.muted", {}, "Nothing waits for approval."),
    holds.slice(0, mostListed).map((hold) =>
      el(
        "article",
        {},
        el("div.title", {}, el("h3", {}, [hold.remove && `Removes ${count(hold.remove, "copy", "copies")}`, hold.add && `Adds ${count(hold.add, "copy", "copies")}`].filter(Boolean).join(". ")), pill("wait", "Held")),
        el("p.muted", {}, "Held because ", prose(hold.reason), "."),
        hold.first.map((o) => el("p", {}, link(o, select), o.remove && ` leaves ${o.remove.join(", ")}`, o.add && ` reaches ${o.add.join(", ")}`)),
        more(hold.objects, hold.first.length),
        el("code.command", {}, `flotilla approve ${hold.id}`),
      ),
    ),
    more(holds.length, mostListed),
  ]);
}

function stages(rollout) {
  const now = toneOf(rollout.phase);
  return el(
    "ol.stages",
    {},
    (rollout.stages ?? []).map((stage) => {
      const current = stage.name === rollout.stage && rollout.phase !== "Complete";
      const passed = stage.passed || rollout.phase === "Complete";
      const clusters = (stage.clusters ?? []).join(", ") || "no members";
      const state = current ? words(rollout.phase) : passed ? "Passed" : "Not started";
      return el(`li.${current ? now : passed ? "good" : "later"}`, { title: `${state}: ${clusters}`, ariaCurrent: current ? "step" : null }, el("b", {}, stage.name), el("span.muted", {}, clusters));
    }),
  );
}

export function showRollouts(objects, select) {
  const urgency = (o) => ["bad", "wait", "busy", "good"].indexOf(toneOf(o.rollout.phase));
  const all = objects.filter((o) => o.rollout).sort((a, b) => urgency(a) - urgency(b));
  const first = all.slice(0, mostListed).map((o) => ({ ...brief(o), rollout: o.rollout }));
  const open = all.filter((o) => o.rollout.phase !== "Complete").length;
  fill($("rollouts"), [first, all.length, open], () => [
    heading("Rollouts", open),
    all.length === 0 && el("p.muted", {}, "No placement asks for a staged rollout."),
    first.map((o) =>
      el("article", {}, el("div.title", {}, link(o, select), pill(toneOf(o.rollout.phase), words(o.rollout.phase))), stages(o.rollout), o.rollout.message && el("p.muted", {}, prose(o.rollout.message))),
    ),
    more(all.length, mostListed),
  ]);
}
