// Lays out the blocks that pdf.py hands over as JSON.
#let report = json(bytes(sys.inputs.page))
#let (ink, faint, rule, ground) = (rgb("#2B3138"), rgb("#5B6570"), rgb("#DDE1E5"), rgb("#F0F2F4"))
#let runs(parts) = parts.enumerate().map(((place, part)) => if calc.odd(place) { raw(part) } else { part }).join()

#set document(title: report.title)
#set page(paper: "a4", margin: 19mm, numbering: "1")
#set text(font: ("Liberation Sans", "Arial", "Helvetica", "DejaVu Sans", "Libertinus Serif"), size: 9.5pt, fill: ink)
#show heading: set text(size: 11pt)
#show heading: set block(above: 16pt, below: 8pt)

#text(size: 13pt, weight: "bold", report.title)

#for part in report.blocks {
  if part.kind == "heading" {
    heading(runs(part.text))
  } else if part.kind == "lead" {
    block(text(size: 11.5pt, weight: "bold", runs(part.text)))
  } else if part.kind == "aside" {
    block(text(size: 8pt, fill: faint, runs(part.text)))
  } else if part.kind == "caution" {
    block(stroke: (left: 2pt + rgb("#e69f00")), inset: (left: 6pt, y: 2pt), text(size: 8.5pt, runs(part.text)))
  } else if part.kind == "text" {
    block(sticky: true, runs(part.text))
  } else if part.kind == "bullets" {
    list(..part.items.map(runs))
  } else if part.kind == "code" {
    block(fill: ground, inset: 6pt, width: 100%, raw(part.text, block: true))
  } else if part.kind == "table" {
    set text(size: 8.5pt)
    let header = if part.headers.any(each => each != "") { (table.header(..part.headers.map(strong)),) } else { () }
    let count = part.headers.len()
    let widest() = calc.max(..part.cells.chunks(count).map(row => measure(runs(row.first())).width))
    context block(breakable: part.cells.len() > 24 * count, table(
      columns: (if part.starts_with_knobs { calc.min(widest() + 10pt, 200pt) } else { auto },) + (auto,) * (count - 1),
      align: (column, _) => if column in part.numbers { right } else { left },
      stroke: (x, y) => (bottom: 0.5pt + rule),
      inset: (left: 0pt, right: 9pt, y: 3.5pt),
      ..header,
      ..part.cells.map(runs),
    ))
  } else if part.kind == "tiles" {
    let tile((label, value, detail)) = stack(spacing: 5pt, text(8pt, label), text(10.5pt, strong(value)), text(7.5pt, detail))
    grid(columns: (1fr,) * part.items.len(), column-gutter: 4pt, fill: ground, inset: 6pt, ..part.items.map(tile))
  } else if part.kind == "chart" {
    block(above: 12pt, image(part.file, width: 94%))
  } else if part.kind == "math" {
    pad(left: 12pt, scale(75%, reflow: true, image(part.file)))
  } else {
    pagebreak(weak: true)
  }
}
