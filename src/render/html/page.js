// The page from top to bottom.

function showHeader() {
  document.title = report.title;
  fill(byId('title'), report.title);
  fill(byId('heading'), report.heading);
  const {classList} = document.documentElement;
  const dark = matchMedia('(prefers-color-scheme: dark)');
  classList.toggle('dark', dark.matches);
  dark.addEventListener('change', () => classList.toggle('dark', dark.matches));
  byId('theme').addEventListener('click', () => classList.toggle('dark'));
}

// In a cycle, an arrow leads from each thread to the one that it waits for.
function hangCard(hang) {
  return h('section', {class: 'card hang'}, h('h2', {}, hang.title), h('p', {class: 'advice'}, hang.summary),
    h('ol', {class: hang.circular ? 'cycle' : null},
      hang.threads.map(({text, sections}) => h('li', {}, h('p', {}, text), sectionList(sections)))),
    h('p', {}, hang.behind));
}

function showFinding() {
  const {finding} = report;
  const [headline, ...advice] = finding.sentences;
  const aside = (title, text) => h('p', {class: 'aside'}, h('b', {}, title), text);
  byId('finding').classList.add(finding.tone);
  fill(byId('finding'),
    h('h2', {}, headline ?? finding.total),
    h('p', {class: 'advice'}, advice.join(' ')),
    finding.sections.length > 0 && sectionList(finding.sections),
    headline && h('p', {class: 'muted'}, finding.total),
    h('p', {}, finding.longest),
    finding.warnings.map(text => aside('Warning: ', text)),
    finding.hints.map(text => aside('Hint: ', text)));
}

showHeader();
fill(byId('hangs'), report.hangs.map(hangCard));
showFinding();
byId('locks').hidden = !rows.size;
if (rows.size) {
  setUpRanking();
  addView(() => [chosenRow().id, sought()], drawDetail);
  setUpTimeline();
}
fill(byId('tables'), report.tables.map(tableCard));
fill(byId('notes'), report.notes.length > 0 && [h('h2', {}, 'Notes'), report.notes.map(note => h('p', {}, note))]);
drawViews();
