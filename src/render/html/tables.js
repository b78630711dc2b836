// Sortable tables. A column is {key, title, classes}, and a cell is [text, value] or
// just its text. The address holds the order under `sortKey`, as `waits` or `-waits`.

const cellText = cell => Array.isArray(cell) ? cell[0] : cell;
const cellValue = cell => Array.isArray(cell) ? cell[1] : cell;
const collator = new Intl.Collator('en', {numeric: true});

function ordering(columns, sortKey) {
  const key = chosen(sortKey);
  return {index: columns.findIndex(column => column.key === key.replace(/^-/, '')), falling: key[0] === '-'};
}

// Unknown values come last, either way.
function sorted(tableRows, columns, sortKey) {
  const {index, falling} = ordering(columns, sortKey);
  if (index < 0) return tableRows;
  return [...tableRows].sort((left, right) => {
    const a = cellValue(left.cells[index]), b = cellValue(right.cells[index]);
    if (a === null || b === null) return (a === null) - (b === null);
    return (typeof a === 'string' ? collator.compare(a, b) : a - b) * (falling ? -1 : 1);
  });
}

function tableHead(box, columns, sortKey) {
  const {index, falling} = ordering(columns, sortKey);
  const sortBy = (column, i) => {
    const fall = i === index ? !falling : column.classes.includes('number') && column.key !== 'rank';
    choose({[sortKey]: (fall ? '-' : '') + column.key});
    box.querySelectorAll('thead button')[i].focus();
    box.scrollTop = 0;
  };
  return h('thead', {}, h('tr', {}, columns.map((column, i) =>
    h('th', {
      class: column.classes, scope: 'col',
      'aria-sort': i === index ? falling ? 'descending' : 'ascending' : null,
    }, button(column.title, () => sortBy(column, i))))));
}

function tableCard({key, title, help, columns, rows: tableRows}) {
  const box = h('div', {class: 'scroll'});
  addView(() => [chosen(key)], () => fill(box, h('table', {}, tableHead(box, columns, key),
    h('tbody', {}, sorted(tableRows, columns, key).map(row => h('tr', {}, row.cells.map((cell, i) =>
      h('td', {class: columns[i].classes}, breakable(cellText(cell))))))))));
  return h('section', {id: key, class: 'card'}, h('h2', {}, title, muted(' ', help)), box);
}
