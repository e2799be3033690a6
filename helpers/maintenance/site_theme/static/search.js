// The search page. PAGES comes from site_search.py, and Stemmer and stopwords from Sphinx's language_data.js.
(() => {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const count = (pattern, text) => text.match(new RegExp(pattern, "gi"))?.length ?? 0;
  const whole = (section) => `${section.heading}\n${section.text}`;
  const everything = Object.values(PAGES).flat().map(whole).join("\n");

  // As much of a word as it shares with its stem, so that "coalescing" finds "coalesced".
  function root(word) {
    const stem = /^[a-z]+$/.test(word) ? new Stemmer().stemWord(word) : word;
    let shared = stem;
    while (!word.startsWith(shared)) shared = shared.slice(0, -1);
    return shared.length < 3 ? word : shared;
  }

  // A run of Chinese that no page has as it stands is cut into words.
  function cut(word) {
    if (!/\p{sc=Han}/u.test(word) || count(patternOf(word), everything)) return [word];
    const words = [...new Intl.Segmenter("zh", { granularity: "word" }).segment(word)].map((part) => part.segment);
    return words.filter((one) => !/^(的|了|是|和|与|吗|呢|什么|为什么|怎么|如何)$/.test(one));
  }

  function termsOf(query) {
    const plain = query.normalize("NFKC").toLowerCase().replaceAll("’", "'");
    const words = (plain.match(/\p{sc=Han}+|(?:(?!\p{sc=Han})[\p{L}\p{N}_]|\b['.]\b)+/gu) ?? []).flatMap(cut);
    const dull = new Set(stopwords);
    const telling = words.filter((word) => !dull.has(word));
    return { all: words.map(root), terms: (telling.length ? telling : words).map(root) };
  }

  // A heading or a run of bold text counts for more, the more of it the match is.
  function naming(pattern, lines) {
    const share = (line) => (line.match(new RegExp(pattern, "i"))?.[0].length ?? 0) / (line.length || 1);
    const best = Math.max(...lines.split("\n").map(share));
    return best && 2 + 4 * best;
  }

  // The whole phrase counts for more than its words. A lesson puts a term in bold where it defines it.
  function score(section, phrase, patterns) {
    const weigh = (pattern) =>
      naming(pattern, section.heading) +
      naming(pattern, section.bold) +
      Math.min(3, Math.log2(1 + count(pattern, section.text)));
    return 3 * weigh(phrase) + patterns.reduce((sum, pattern) => sum + weigh(pattern), 0) / patterns.length;
  }

  function excerpt(text, patterns) {
    const at = patterns.map((pattern) => text.search(new RegExp(pattern, "i"))).find((index) => index >= 0) ?? 0;
    const [from, to] = [Math.max(0, at - 60), at + 140];
    const part = from ? text.slice(from, to).replace(/^\w*\s*/, "…") : text.slice(0, to);
    return to < text.length ? part.replace(/\s*\w*$/, "…") : part;
  }

  function search(query) {
    const { all, terms } = termsOf(query);
    if (!terms.length) return [];
    const patterns = terms.map(patternOf);
    const phrase = all.map(patternOf).join("[\\s-]*");
    const marks = new URLSearchParams(terms.map((term) => ["mark", term]));

    return Object.entries(PAGES)
      .filter(([, sections]) => patterns.every((pattern) => sections.some((one) => count(pattern, whole(one)))))
      .map(([address, sections]) => {
        const scores = sections.map((section) => score(section, phrase, patterns));
        const top = Math.max(...scores);
        const best = sections[scores.indexOf(top)];
        const textContent = [...new Set([sections[0].heading, best.heading])].join(" › ");
        const item = make("li");
        item.append(make("a", { href: `${address}?${marks}#${best.id}`, textContent }));
        markTerms(item.appendChild(make("p", { textContent: excerpt(best.text, [phrase, ...patterns]) })), terms);
        return { item, rank: top + Math.log2(scores.reduce((sum, one) => sum + one)) };
      })
      .sort((one, other) => other.rank - one.rank)
      .map(({ item }) => item);
  }

  const query = new URLSearchParams(location.search).get("q") ?? "";
  const found = search(query);
  for (const box of document.querySelectorAll("input[name=q]")) box.value = query;
  document.querySelector(".language-switch").search = location.search;
  document.getElementById("found").append(...found);
  document.getElementById("nothing-found").hidden = found.length > 0 || !query.trim();
})();
