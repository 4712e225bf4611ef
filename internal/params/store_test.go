package params

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/modelfile"
	"github.com/hone/hone/internal/modeltest"
)

// twoLayers has the filters "wide", [8, 8], and "head", [2, 8], all ones.
func twoLayers(t *testing.T, selection string) *Store {
	m := &modeltest.Model{}
	ones := slices.Repeat([]float32{1}, 64)
	hidden := m.Op("FULLY_CONNECTED", nil, m.Input("x", 1, 8), m.Constant("wide", []int{8, 8}, ones...))
	m.Output(m.Op("FULLY_CONNECTED", nil, hidden, m.Constant("head", []int{2, 8}, ones[:16]...)))
	return storeOf(t, m, selection)
}

func storeOf(t *testing.T, m *modeltest.Model, selection string) *Store {
	file, err := modelfile.Parse(m.Bytes(t))
	require.NoError(t, err)
	model, err := modelfile.New(file, modelfile.Options{Note: t.Logf})
	require.NoError(t, err)
	parsed, err := ParseSelection(selection)
	require.NoError(t, err)
	store, err := NewStore(model, parsed, 1)
	require.NoError(t, err)
	return store
}

// mapHolder holds weights as a training program would.
type mapHolder map[string][]float32

func (h mapHolder) Names() []string { return slices.Sorted(maps.Keys(h)) }

func (h mapHolder) Weight(name string) []float32 { return h[name] }

func (h mapHolder) SetWeight(name string, values []float32) error {
	h[name] = values
	return nil
}

func filled(count int, value float32) []float32 { return slices.Repeat([]float32{value}, count) }

func TestEachWriteRaisesTheVersionAndNothingElseDoes(t *testing.T) {
	s := twoLayers(t, "all")
	last := s.Version()
	requireHead := func(value float32, written bool) {
		t.Helper()
		require.Equal(t, filled(16, value), s.Get("head"))
		require.Equal(t, written, s.Version() != last)
		last = s.Version()
	}
	require.False(t, s.Modified())
	require.NoError(t, s.Set("head", filled(16, 2)))
	requireHead(2, true)
	require.True(t, s.Modified())

	holder := mapHolder{"head": filled(16, 2)}
	s.Lend(holder)
	requireHead(2, false)
	holder["head"] = filled(16, 3)
	s.Updated()
	requireHead(3, true)
	require.NoError(t, s.Set("head", filled(16, 4)))
	requireHead(4, true)
	require.ErrorContains(t, s.Set("wide", filled(64, 0)), "frozen")
	require.Empty(t, s.Unheld())

	s.Reclaim()
	clear(holder["head"])
	requireHead(4, false)
	require.NoError(t, s.Select(HeadOnly))
	requireHead(4, false)
	s.Import(map[string][]float32{"head": filled(16, 5)})
	requireHead(5, true)
	require.NoError(t, s.Reset())
	requireHead(1, true)
	require.False(t, s.Modified())
}

func TestAdaptersAreMergedWithTheirScale(t *testing.T) {
	s := twoLayers(t, "lora:2,alpha=1")
	require.Empty(t, s.Differing(), "fresh adapters change nothing")
	require.NoError(t, s.Set("wide/lora_down", filled(16, 3)))
	require.NoError(t, s.Set("wide/lora_up", filled(16, 2)))
	require.Equal(t, filled(64, 1), s.Get("wide"))
	require.Len(t, s.Merged(), 1)
	require.Equal(t, filled(64, 1+0.5*2*3*2), s.Merged()["wide"]())
}

func TestWhatASelectionTrains(t *testing.T) {
	for selection, want := range map[string][]string{
		"all":                        {"wide", "head"},
		"head":                       {"head"},
		"last:0":                     nil,
		"match:^w":                   {"wide"},
		"ops:0":                      {"wide"},
		"lora:2":                     {"wide/lora_down", "wide/lora_up", "head"},
		"lora:3":                     {"head"}, // the adapter would have over half the filter's values
		"lora:2,match=^(a,b|wide)$":  {"wide/lora_down", "wide/lora_up", "head"},
		"lora:2,alpha=8,match=other": {"head"},
	} {
		var trained []string
		weights, _ := twoLayers(t, selection).List()
		for _, w := range weights {
			if w.Trains {
				trained = append(trained, w.Name)
			}
		}
		require.Equal(t, want, trained, selection)
	}
}

func TestBadSelections(t *testing.T) {
	for selection, want := range map[string]string{
		"last:-1":          "what trains must be",
		"lora:0":           "what trains must be",
		"lora:2,beta=1":    "what trains must be",
		"lora:2,alpha=0":   "alpha must be a positive number",
		"lora:2,alpha=NaN": "alpha must be a positive number",
		"lora:2,match=(":   "missing closing )",
		"ops:3-1":          "what trains must be",
	} {
		_, err := ParseSelection(selection)
		require.ErrorContains(t, err, want, selection)
	}
}

// tiedEmbedding looks up "table", applies "first" and "second", and takes its logits from the table again.
func tiedEmbedding() *modeltest.Model {
	m := &modeltest.Model{}
	square := func(name string) int { return m.Constant(name, []int{8, 8}, filled(64, 1)...) }
	table := square("table")
	x := m.Op("GATHER", nil, table, m.As(m.Input("token", 1), "int32", 0, 0))
	for _, filter := range []int{square("first"), square("second"), table} {
		x = m.Op("FULLY_CONNECTED", nil, x, filter)
	}
	m.Output(x)
	return m
}

func TestATiedEmbeddingIsTheHeadUnlessAnOlderFileSaysOtherwise(t *testing.T) {
	trained := func(s *Store) (names []string) {
		weights, _ := s.List()
		for _, w := range weights {
			if w.Trains {
				names = append(names, w.Name)
			}
		}
		return names
	}
	for selection, want := range map[string]struct{ now, former []string }{
		"head":   {[]string{"table"}, []string{"second"}},
		"last:2": {[]string{"table", "second"}, []string{"first", "second"}},
		"lora:1": {
			[]string{"first/lora_down", "first/lora_up", "second/lora_down", "second/lora_up"},
			[]string{"first/lora_down", "first/lora_up", "second"},
		},
	} {
		s := storeOf(t, tiedEmbedding(), selection)
		require.Equal(t, want.now, trained(s), selection)
		require.False(t, s.NeedsFormerLayers(want.now), selection)
		require.True(t, s.NeedsFormerLayers(want.former), selection)
		foreseen, err := s.FormerWeights()
		require.NoError(t, err)
		require.Equal(t, want.now, trained(s), selection)
		require.NoError(t, s.UseFormerLayers())
		listed, _ := s.List()
		require.Equal(t, listed, foreseen, selection)
		require.Equal(t, want.former, trained(s), selection)
	}
}
