// Lays out the blocks that pdf.py hands over as JSON.
#let report = json(bytes(sys.inputs.page))
#let (ink, faint, rule, ground) = (rgb("#2B3138"), rgb("#5B6570"), rgb("#DDE1E5"), rgb("#F0F2F4"))
#let runs(parts) = parts.enumerate().map(((place, part)) => if calc.odd(place) { raw(part) } else { part }).join()

#set document(title: report.title)
#set page(paper: "a4", margin: 19mm, numbering: "1")
#set text(font: ("Liberation Sans", "Arial", "Helvetica", "DejaVu Sans", "Libertinus Serif"), size: 9.5pt, fill: ink)
#show heading: set text(size: 11pt)
#show heading: set block(above: 15pt, below: 7pt)
#show raw.where(block: false): set text(size: 1.12em)
// An option such as -schedd is not broken after its hyphen.
#show raw.where(block: false): code => { show regex("\\B-+\\w+"): box; code }
#show table: set par(leading: 0.5em)

// The size of a table's type, and its columns. One that is a little too wide is set smaller. In a wider one no column
// is narrower than its longest word, and the rest goes to those that would wrap most, as in a browser.
#let table-layout(part, room) = {
  let count = part.longest.len()
  if part.is_side_by_side {
    let (size, first) = if count > 6 { (7pt, 54pt) } else { (8.5pt, 94pt) }
    return (size, (first,) + (1fr,) * (count - 1))
  }
  let width(cell, weight: "bold") = measure(text(size: 8.5pt, weight: weight, runs(cell))).width + 10pt
  let most = range(count).map(column => calc.max(
    ..part.rows.enumerate().map(((place, row)) => width(row.at(column), weight: if place == 0 { "bold" } else { "regular" })),
  ))
  let share = calc.min(room / most.sum(), 1)
  if share == 1 or (share > 0.82 and count > 2) { return (8.5pt * share, most.map(each => each * share)) }
  let least = part.longest.map(width).zip(most).map(((word, all)) => calc.min(word, all))
  if least.sum() >= room { return (8.5pt * (room / least.sum()), least.map(each => each * (room / least.sum()))) }
  let wants = least.zip(most).map(((low, high)) => calc.min(high - low, room))
  (8.5pt, least.zip(wants).map(((low, want)) => low + want * ((room - least.sum()) / wants.sum())))
}

#let drawn((part, follows-heading)) = if part.kind == "heading" {
  heading(runs(part.text))
} else if part.kind == "part" {
  block(sticky: true, text(size: 14pt, weight: "bold", runs(part.text)))
} else if part.kind == "decision" {
  let words = text(size: 12pt, weight: "bold", runs(part.text))
  block(fill: ground, stroke: (left: 3pt + rgb("#0072B2")), inset: 9pt, width: 100%, words)
} else if part.kind == "lead" {
  block(text(size: 10.5pt, weight: "bold", runs(part.text)))
} else if part.kind == "aside" {
  block(sticky: follows-heading, text(size: 8pt, fill: faint, runs(part.text)))
} else if part.kind == "caution" {
  block(stroke: (left: 2pt + rgb("#e69f00")), inset: (left: 6pt, y: 2pt), text(size: 8.5pt, runs(part.text)))
} else if part.kind == "text" {
  block(sticky: true, runs(part.text))
} else if part.kind == "bullets" {
  list(..part.items.map(runs))
} else if part.kind == "code" {
  // A line that wraps could not be pasted, so a long one is set smaller, as far as it stays legible.
  block(fill: ground, inset: 6pt, width: 100%, breakable: part.text.split("\n").len() > 12, layout(room => {
    let code = raw(part.text, block: true)
    text(size: 9.5pt * calc.clamp(0.99 * room.width / calc.max(measure(code).width, 1pt), 0.55, 1), code)
  }))
} else if part.kind == "table" {
  let (header, ..rows) = part.rows.map(row => row.map(runs))
  if part.is_side_by_side { rows = rows.map(((label, ..cells)) => (strong(label), ..cells)) }
  layout(room => {
    let (size, columns) = table-layout(part, room.width)
    set text(size: size)
    block(breakable: rows.len() > 24, table(
      columns: columns,
      align: (column, row) => (if column in part.numbers { right } else { left }) + (if row == 0 and part.has_header { bottom } else { top }),
      stroke: (x, y) => (bottom: 0.5pt + rule),
      inset: (left: 0pt, right: size, y: 3.5pt),
      ..if part.has_header { (table.header(..header.map(strong)),) },
      ..rows.flatten(),
    ))
  })
} else if part.kind == "tiles" {
  let tile((label, value, detail)) = stack(spacing: 5pt, text(8pt, label), text(10.5pt, strong(value)), text(7.5pt, detail))
  block(breakable: false, grid(columns: (1fr,) * part.items.len(), column-gutter: 4pt, fill: ground, inset: 6pt, ..part.items.map(tile)))
} else if part.kind == "chart" {
  block(above: 12pt, image(part.file, width: 94%))
} else if part.kind == "math" {
  pad(left: 12pt, scale(75%, reflow: true, image(part.file)))
}

#let title = (kind: "part", text: (report.title,))
#for blocks in (title, ..report.blocks).split((kind: "break")) {
  pagebreak(weak: true)
  let body = blocks.zip((false, ..blocks.map(part => part.kind == "heading"))).map(drawn).join()
  if blocks.any(part => part.kind == "decision") {
    // A page with a decision stands alone. Its text is cut to fit, and in a wider font it shrinks.
    layout(room => {
      let whole = block(width: room.width, body)
      scale(calc.min(100%, 99% * (room.height / measure(whole).height)), reflow: true, whole)
    })
  } else { body }
}
