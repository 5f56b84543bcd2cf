// What every page does: its period and filter, its links, finding a row, and muting and accepting.

const byId = (id) => document.getElementById(id);
const filters = document.querySelector("#controls form");

// A browser that goes back may keep what was last typed, above the results of something else.
addEventListener("pageshow", ({ persisted }) => persisted && [...document.forms].forEach((form) => form.reset()));

// An empty box is left out of the URL. So is Live's filter while it is the default.
for (const form of document.forms) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const { name, value, dataset } of form.querySelectorAll("input[name]")) {
      const unsaid = "default" in dataset ? dataset.default && value === dataset.default : !value.trim();
      if (unsaid) formData.delete(name);
    }
  });
}

document.querySelector(".opener")?.addEventListener("click", ({ target }) => {
  target.ariaExpanded = target.ariaExpanded !== "true";
});

// A link to another period takes along the filter that has been typed but not yet applied.
filters?.elements.where?.addEventListener("input", ({ target }) => {
  for (const link of document.querySelectorAll("a.preset")) {
    const url = new URL(link.href);
    target.value.trim() ? url.searchParams.set("where", target.value) : url.searchParams.delete("where");
    link.href = url;
  }
});

// The local UI's cookie can only read, since every port of this host gets it. This store is ours alone.
const token = new URLSearchParams(location.search).get("token");
if (token && document.body.dataset.status === "200") localStorage.setItem("token", token);

for (const form of document.querySelectorAll("[data-decides]")) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const fields = { ...Object.fromEntries(new FormData(form, event.submitter)), ...(localStorage.token && { token: localStorage.token }) };
    const refusal = await fetch(`${form.dataset.decides}?${new URLSearchParams(fields)}`, { method: "PUT" })
      .then(async (response) => !response.ok && `Nothing was changed: ${(await response.json()).error}.`)
      .catch(() => "The store does not answer. Reload to see whether it took the decision.");
    if (refusal) Object.assign(byId("refused"), { textContent: refusal, hidden: false });
    else location.reload();
  });
}

const ownZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (byId("zone")?.hidden && ownZone !== "UTC") {
  const url = new URL(byId("zone").href);
  url.searchParams.set("tz", ownZone);
  Object.assign(byId("zone"), { href: url, textContent: `Show times in ${ownZone}`, hidden: false });
}

byId("copy")?.addEventListener("click", async (event) => {
  event.preventDefault();
  try {
    await navigator.clipboard.writeText(event.target.href);
    byId("copied").textContent = "Copied";
  } catch {
    location.assign(event.target.href); // The address bar then has it.
  }
});

for (const box of document.querySelectorAll("[data-narrows]")) {
  const rows = [...byId(box.dataset.narrows).querySelectorAll("tbody tr")];
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const row of rows) row.hidden = !row.textContent.toLowerCase().includes(wanted);
    const shown = rows.filter((row) => !row.hidden).length;
    box.nextElementSibling.textContent = !wanted ? "" : shown ? `${shown} of ${rows.length}` : "No row holds that text.";
  });
}
