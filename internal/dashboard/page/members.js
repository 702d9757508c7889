// The members' health and capacity.

import { $, count, el, fill, pill, words } from "./dom.js";

const round = (n) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });

const resources = [
  ["cpu", "CPU", 1, ""],
  ["memory", "Memory", 2 ** 30, " GiB"],
  ["pods", "Pods", 1, ""],
];

function meters(member) {
  return resources.map(([key, label, unit, suffix]) => {
    const { used = 0, total = 0 } = member.capacity[key] ?? {};
    const text = total ? `${round(used / unit)} / ${round(total / unit)}${suffix}` : "none";
    const bar = el(used > 0.9 * total ? "span.full" : "span");
    bar.style.width = `${total ? Math.min(100, (100 * used) / total) : 0}%`;
    return el("div.meter", { title: `${label}: ${text} requested` }, el("span.label", {}, label), el("span.bar", {}, bar), el("span.value", {}, text));
  });
}

function card(member) {
  const marks = [
    member.paused && "paused",
    (member.taints ?? []).map((taint) => taint.key.replace("flotilla.dev/", "")),
    member.strayCount > 0 && count(member.strayCount, "stray"),
  ].flat().filter(Boolean);
  const facts = [member.region !== member.name && member.region, member.version].filter(Boolean).join(" · ");
  return el(
    `article.card.member.${member.ready ? "up" : "down"}`,
    { title: [member.name, facts, ...marks, !member.ready && member.message].filter(Boolean).join("\n") },
    el("div.title", {}, el("h3", {}, member.name), el("span.facts.muted", {}, facts), pill(member.ready ? "good" : "bad", el("span", {}, words(member.reason === "Reachable" ? "Ready" : member.reason)))),
    marks.length > 0 && el("div.marks", {}, marks.map((mark) => el("span.pill.wait", {}, mark))),
    member.ready ? meters(member) : el("p.cause", {}, member.message),
  );
}

export function showMembers(members) {
  $("members").hidden = !members;
  $("members").classList.toggle("many", members?.length > 8);
  // With many, those that need attention must not be scrolled out of sight.
  const ordered = members?.length > 8 ? members.toSorted((a, b) => a.ready - b.ready) : members;
  fill($("members"), ordered, () => (ordered?.length ? ordered.map(card) : el("p.muted", {}, "No cluster has joined. Add one with ", el("code", {}, "flotilla join"), ".")));
}
