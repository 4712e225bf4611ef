package report

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"

	"github.com/dustin/go-humanize"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"
)

// ClassTable has a row for each class of a detector or a segmenter.
type ClassTable struct {
	// Caption says how the scores were taken.
	Caption string
	// Counted is the heading of the counts, such as "boxes", and Scored that of the scores, such as "AP50".
	Counted, Scored string
	Rows            []ClassRow
}

// ClassRow scores one class, in fractions of 1.
type ClassRow struct {
	Name string
	// Colour is the class's in the photos. It is transparent if the class is not drawn.
	Colour                   color.RGBA
	Count                    int64
	Score, Precision, Recall float64
}

// Comparison is a photo drawn twice: with its annotations, and with the model's answer.
type Comparison struct {
	Name string
	Loss float64
	// annotated and predicted are data URLs, which take a small part of the pixels' memory.
	annotated, predicted string
}

// NewComparison keeps no reference to the images.
func NewComparison(name string, loss float64, annotated, predicted image.Image) (c Comparison, err error) {
	c = Comparison{Name: name, Loss: loss}
	c.annotated, err = jpegURL(annotated)
	if err != nil {
		return c, err
	}
	c.predicted, err = jpegURL(predicted)
	return c, err
}

func jpegURL(photo image.Image) (string, error) {
	var file bytes.Buffer
	err := jpeg.Encode(&file, photo, &jpeg.Options{Quality: 80})
	return dataURL("jpeg", file.Bytes()), err
}

func classTable(t ClassTable) g.Node {
	if len(t.Rows) == 0 {
		return nil
	}
	heading := func(text string) g.Node { return h.Th(g.Attr("scope", "col"), g.Text(text)) }
	share := func(fraction float64) g.Node { return h.Td(g.Text(percent(fraction))) }
	row := func(r ClassRow) g.Node {
		c := r.Colour
		swatch := h.I(h.Class("swatch"), h.Style(fmt.Sprintf("background: #%02x%02x%02x%02x", c.R, c.G, c.B, c.A)))
		return h.Tr(
			h.Th(g.Attr("scope", "row"), swatch, g.El("bdi", g.Text(r.Name))),
			h.Td(g.Text(humanize.Comma(r.Count))),
			g.Map([]float64{r.Score, r.Precision, r.Recall}, share),
		)
	}
	return section("Classes",
		h.P(h.Class("faint"), g.Text(t.Caption)),
		h.Div(h.Class("scroll"), h.TabIndex("0"), h.Table(h.Class("list classes"),
			h.THead(h.Tr(g.Map([]string{"class", t.Counted, t.Scored, "precision", "recall"}, heading))),
			g.Map(t.Rows, row),
		)),
	)
}

func comparisons(photos []Comparison) g.Node {
	if len(photos) == 0 {
		return nil
	}
	var cards g.Group
	for _, photo := range photos {
		cards = append(cards, h.Div(h.Class("card"),
			h.P(h.B(g.El("bdi", g.Text(photo.Name))), h.Span(h.Class("faint"), g.Text(" loss "+number(photo.Loss)))),
			h.Div(h.Class("pair"), drawnPhoto("annotated", photo.annotated), drawnPhoto("predicted", photo.predicted)),
		))
	}
	const caption = "These validation photos have the highest loss. Look for wrong or missing annotations among them."
	return section("Worst photos", h.P(h.Class("faint"), g.Text(caption)), h.Div(h.Class("photos"), cards))
}

func drawnPhoto(caption, url string) g.Node {
	return h.Figure(
		h.Img(h.Src(url), h.Alt("The photo as "+caption)),
		h.FigCaption(h.Class("faint"), g.Text(caption)),
	)
}
