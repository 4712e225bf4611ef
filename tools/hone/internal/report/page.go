package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"strconv"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

//go:embed page.css
var style string

// securityPolicy lets the page run no script and make no request.
const securityPolicy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"

// fewClasses is the most that get large cells in a grid.
const fewClasses = 12

// document is the whole page. thumbnails has a URL, or none, for each of r.Worst, and photos shows r.WorstPhotos.
func document(r Report, thumbnails []string) g.Node {
	title := g.Text(cmp.Or(r.Title, "Training report"))
	var worst g.Group
	for i, sample := range r.Worst {
		worst = append(worst, sampleCard(sample, thumbnails[i]))
	}
	return h.Doctype(h.HTML(h.Lang("en"),
		h.Head(
			h.Meta(h.Charset("utf-8")),
			h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
			h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(securityPolicy)),
			h.Link(h.Rel("icon"), h.Href("data:,")),
			h.TitleEl(title),
			h.StyleEl(g.Raw(style)),
		),
		h.Body(
			h.H1(title),
			g.Map(r.Notes, func(note string) g.Node { return h.P(h.Class("note"), g.Text(note)) }),
			g.If(len(r.Scores) > 0, h.Div(h.Class("cards"), g.Map(r.Scores, scoreCard))),
			g.If(len(r.Epochs) > 0, h.Div(h.Class("charts"), g.Map(charts(r), figure))),
			confusion(newMatrix(r.Classes, r.Confusion)),
			classTable(r.ByClass),
			comparisons(r.WorstPhotos),
			g.If(len(worst) > 0, section("Worst samples", h.Div(h.Class("cards"), worst))),
			g.If(len(r.Settings) > 0, section("Settings", h.Dl(g.Map(r.Settings, definition)))),
		),
	))
}

func section(heading string, content ...g.Node) g.Node {
	return g.Group{h.H2(g.Text(heading)), g.Group(content)}
}

func definition(s Setting) g.Node { return g.Group{h.Dt(g.Text(s.Name)), h.Dd(g.Text(s.Value))} }

func scoreCard(s Score) g.Node {
	format := number
	if s.Percent {
		format = percent
	}
	return h.Div(h.Class("card"), h.Div(
		h.P(h.Class("faint"), g.Text(s.Name+", before and after")),
		h.P(h.Class("score"), g.Text(format(s.Before)+" → "), h.B(g.Text(format(s.After)))),
	))
}

func sampleCard(s Sample, thumbnail string) g.Node {
	fact := func(name, value string) g.Node {
		return g.If(value != "", h.P(h.Span(h.Class("faint"), g.Text(name)), g.Text(" "), g.El("bdi", g.Text(value))))
	}
	return h.Div(h.Class("card"),
		g.If(thumbnail != "", h.Img(h.Src(thumbnail), h.Alt(""))),
		h.Div(
			h.P(h.B(g.Text(s.Name))),
			fact("label", s.Label),
			fact("prediction", s.Prediction),
			fact("loss", number(s.Loss)),
		),
	)
}

func figure(c chart) g.Node {
	at := func(name string, value float64) g.Node { return g.Attr(name, number(value)) }
	label := func(x, y float64, anchor, text string) g.Node {
		return g.El("text", at("x", x), at("y", y), g.Attr("text-anchor", anchor), g.Text(text))
	}
	moved := func(x, y float64, shapes ...g.Node) g.Node {
		return g.El("g", g.Attr("transform", "translate("+number(x)+" "+number(y)+")"), g.Group(shapes))
	}
	path := func(class, d string) g.Node { return g.El("path", h.Class(class), g.Attr("d", d)) }
	legend := func(k curve) g.Node { return h.Span(h.I(h.Class("key "+k.Name)), g.Text(k.Name)) }
	return h.Figure(
		h.H2(g.Text(c.Title)),
		h.FigCaption(h.Class("faint"), g.Map(c.Curves, legend)),
		h.SVG(g.Attr("viewBox", "0 0 400 240"), h.Role("img"), h.Aria("label", c.Title+" by epoch"),
			g.Map(c.Y, func(t tick) g.Node {
				gridLine := g.El("line", at("x1", plotLeft), at("x2", plotRight))
				return moved(0, t.At, gridLine, label(plotLeft-6, 4, "end", t.Label))
			}),
			g.Map(c.X, func(t tick) g.Node { return label(t.At, plotBottom+17, "middle", t.Label) }),
			label((plotLeft+plotRight)/2, plotBottom+35, "middle", "epoch"),
			g.Iff(c.BestEpoch != nil, func() g.Node {
				return moved(c.BestEpoch.At, 0,
					g.El("line", h.Class("kept"), at("y1", plotTop-4), at("y2", plotBottom)),
					label(14, plotTop-9, "end", "kept: "+c.BestEpoch.Label))
			}),
			g.Map(c.Curves, func(k curve) g.Node {
				return g.El("g", h.Class(k.Name), path("line", k.Line), path("dots", k.Dots))
			}),
		),
	)
}

func confusion(m *matrix) g.Node {
	if m == nil {
		return nil
	}
	caption := fmt.Sprintf("Wrong: %d of %d.", m.Wrong, m.Samples)
	var table g.Node
	switch {
	case len(m.Rows) > 0:
		caption += " Each row is a true class, and each column a predicted one."
		table = grid(m.Rows)
	case len(m.Mistakes) > 0:
		caption += fmt.Sprintf(" These are the commonest mistakes among the %d classes that occur.", m.Classes)
		table = mistakeList(m.Mistakes)
	}
	return section("Confusion", h.P(h.Class("faint"), g.Text(caption)), table)
}

func grid(rows []row) g.Node {
	heading := func(scope string, r row) g.Node {
		return h.Th(g.Attr("scope", scope), h.Title(r.Name), h.Span(g.Text(r.Name)))
	}
	recall := func(text string) g.Node { return h.Td(h.Class("recall"), g.Text(text)) }
	class := "grid"
	if len(rows) <= fewClasses {
		class += " few"
	}
	return h.Div(h.Class("scroll"), h.TabIndex("0"), h.Table(h.Class(class),
		h.THead(h.Tr(h.Th(), g.Map(rows, func(r row) g.Node { return heading("col", r) }), recall("recall"))),
		g.Map(rows, func(r row) g.Node {
			return h.Tr(heading("row", r), g.Map(r.Cells, gridCell), recall(percent(r.Recall)))
		}),
	))
}

func gridCell(c cell) g.Node {
	class := "s" + strconv.Itoa(c.Shade)
	if c.Correct {
		class += " right"
	}
	return h.Td(h.Class(class), g.If(c.Count > 0, g.Text(strconv.Itoa(c.Count))))
}

func mistakeList(mistakes []mistake) g.Node {
	return h.Div(h.Class("scroll"), h.Table(h.Class("list"),
		h.THead(h.Tr(h.Th(g.Text("label")), h.Th(g.Text("prediction")), h.Th(g.Text("samples")))),
		g.Map(mistakes, func(m mistake) g.Node {
			return h.Tr(h.Td(g.Text(m.Label)), h.Td(g.Text(m.Prediction)), h.Td(g.Textf("%d of %d", m.Count, m.Of)))
		}),
	))
}
