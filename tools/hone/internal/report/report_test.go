package report

import (
	"encoding/base64"
	"image"
	"image/png"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var nan = math.NaN()

func page(t *testing.T, r Report) string {
	var out strings.Builder
	require.NoError(t, Write(&out, r))
	return out.String()
}

func TestNamesStayText(t *testing.T) {
	const name = `"><script src=//x>&`
	html := page(t, Report{
		Title: name, Notes: []string{name}, Scores: []Score{{Name: name}}, Settings: []Setting{{name, name}},
		Classes: []string{name}, Confusion: map[Outcome]int{{}: 1},
		Worst:   []Sample{{Name: name, Label: name, Prediction: name}},
		ByClass: ClassTable{Rows: []ClassRow{{Name: name}}}, WorstPhotos: []Comparison{{Name: name}},
	})
	require.NotContains(t, html, "<script")
	require.Equal(t, 15, strings.Count(html, "&#34;&gt;&lt;script src=//x&gt;&amp;"))
}

func TestAnEmptyReportHasNoSections(t *testing.T) {
	require.NotContains(t, page(t, Report{}), "<h2>")
}

func TestCurvesSkipWhatIsNotFinite(t *testing.T) {
	epochs := []Epoch{{1, nan, nan, nan}, {math.Inf(1), nan, nan, nan}, {0.5, nan, nan, nan}, {0, nan, nan, nan}}
	all := charts(Report{Epochs: epochs, BestEpoch: 3})
	require.Len(t, all, 1)
	require.Len(t, all[0].Curves, 1)
	require.Equal(t, "M97.0 22.0M261.0 111.0L343.0 200.0", all[0].Curves[0].Line)
	require.Equal(t, &tick{261, "3"}, all[0].BestEpoch)

	for _, loss := range []float64{0, 1, -1, 1e-300, 3e38, nan} {
		scores := []Score{{Before: nan, Percent: true}}
		html := page(t, Report{Epochs: []Epoch{{loss, 1, loss, 1}}, BestEpoch: 7, Scores: scores})
		require.NotRegexp(t, "NaN|Inf", html)
	}
}

func TestTheMatrixShowsTheClassesThatOccur(t *testing.T) {
	m := newMatrix([]string{1: "cat", 999: ""}, map[Outcome]int{{1, 1}: 3, {1, 999}: 1, {5, 5}: 0})
	require.Len(t, m.Rows, 2)
	require.Equal(t, row{"cat", []cell{{3, 4, true}, {1, 2, false}}, 0.75}, m.Rows[0])
	require.Equal(t, "999", m.Rows[1].Name)
}

func TestManyClassesListTheCommonestMistakes(t *testing.T) {
	counts := map[Outcome]int{}
	for class := range 1000 {
		counts[Outcome{class, class}] = 1
		counts[Outcome{class, class + 1}] = class
	}
	html := page(t, Report{Confusion: counts})
	require.Equal(t, 1+maxMistakes, strings.Count(html, "<tr>"))
	require.Contains(t, html, "</thead><tr><td>999</td><td>1000</td><td>999 of 1000</td>")
}

func TestThumbnailsAreSmall(t *testing.T) {
	large := image.NewGray(image.Rect(0, 0, 1000, 500))
	html := page(t, Report{Worst: []Sample{{Thumbnail: large}, {Thumbnail: new(image.Gray)}, {}}})
	require.Equal(t, 1, strings.Count(html, "<img"))
	url, err := thumbnail(image.NewGray(image.Rect(5, 5, 1005, 505)))
	require.NoError(t, err)
	_, text, _ := strings.Cut(url, ",")
	config, err := png.DecodeConfig(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	require.NoError(t, err)
	require.Equal(t, []int{128, 64}, []int{config.Width, config.Height})
}
