// The lists of locks, groups and idle waits, and the search through all of them.

const HEADING_PX = 32;
const rowNodes = new Map();

const chosenList = () => report.lists.find(list => list.key === chosen('list')) ?? chosenRow().list;

function rowMatches(row, text) {
  row.words ??= [row.name, ...row.facts.map(([, value]) => value)].join('\n').toLowerCase();
  row.stacks ??= [
    ...row.flames.flatMap(flame => flame.stacks.map(([index]) => index)),
    ...[...row.sections, row.watched].flatMap(({lines}) => lines.map(line => line.stack)),
  ];
  return row.words.includes(text) || row.stacks.some(index => stackMatches(index, text));
}

// Brings the top of the detail into view, unless enough of it is there already.
function openRow(row) {
  choose({lock: row.id, list: ''});
  const {top} = byId('detail').getBoundingClientRect();
  if (top < 0 || top > innerHeight - 200) byId('detail').scrollIntoView();
}

function stepThroughRows(row, event) {
  if (event.key === 'Enter') return openRow(row);
  const listed = [...rowNodes.keys()];
  const next = listed[listed.indexOf(row) + {ArrowDown: 1, ArrowUp: -1}[event.key]];
  if (!next) return;
  event.preventDefault();
  choose({lock: next.id, list: ''}, {replace: chosen('lock') !== ''});
  rowNodes.get(next).focus();
}

function rankingRow(row) {
  const content = (column, cell) => column.key !== 'name' ? cellText(cell) : [
    h('code', {}, breakable(row.name)), muted(row.marks),
    h('div', {class: 'muted'}, breakable(brief(row.subtitle))),
  ];
  rowNodes.set(row, h('tr', {tabindex: -1, onclick: () => openRow(row), onkeydown: event => stepThroughRows(row, event)},
    report.columns.map((column, i) => h('td', {class: column.classes}, content(column, row.cells[i])))));
  return rowNodes.get(row);
}

function drawRanking() {
  const text = sought(), box = byId('table');
  const lists = (text ? report.lists : [chosenList()])
    .map(list => ({list, found: text ? list.rows.filter(row => rowMatches(row, text)) : list.rows}))
    .filter(({found}) => found.length);
  rowNodes.clear();
  fill(box, !lists.length ? h('p', {}, 'Nothing matches.') : h('table', {}, tableHead(box, report.columns, 'sort'),
    lists.map(({list, found}) => h('tbody', {},
      text && h('tr', {}, h('th', {colspan: report.columns.length, scope: 'rowgroup'},
        `${list.title}: ${found.length} of ${list.rows.length}`)),
      sorted(found, report.columns, 'sort').map(rankingRow)))));
  box.scrollTop = 0;
  fill(byId('legend'), lists.map(({list}) => list.help).join(' '));
  report.lists.forEach((list, i) =>
    byId('lists').children[i].setAttribute('aria-pressed', !text && list === chosenList()));
  if (byId('search').value !== chosen('q')) byId('search').value = chosen('q');
}

// One row is in the tab order; the arrow keys reach the others.
function markChosenRow() {
  const current = rowNodes.get(chosenRow()), reachable = current ?? rowNodes.values().next().value;
  for (const node of rowNodes.values()) {
    node.setAttribute('aria-current', node === current);
    node.tabIndex = node === reachable ? 0 : -1;
  }
}

function setUpSearch() {
  const search = byId('search');
  search.addEventListener('input', () => choose({q: search.value}, {replace: chosen('q') !== ''}));
  search.addEventListener('keydown', event => {
    const [first] = rowNodes.keys();
    if (event.key !== 'Enter' || !first) return;
    rowNodes.get(first).focus();
    openRow(first);
  });
  addEventListener('keydown', event => {
    if (event.key !== '/' || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
}

function setUpRanking() {
  fill(byId('lists'), report.lists.map(list =>
    button(`${list.title} (${list.rows.length})`, () => choose({list: list.key, q: ''}))));
  setUpSearch();
  addView(() => [chosenList().key, chosen('q'), chosen('sort')], drawRanking);
  addView(() => [chosenList().key, chosen('q'), chosen('sort'), chosenRow().id], markChosenRow);
  addView(() => [chosenRow().id], () => {
    if (rowNodes.has(chosenRow())) scrollWithin(byId('table'), rowNodes.get(chosenRow()), HEADING_PX);
  });
}
