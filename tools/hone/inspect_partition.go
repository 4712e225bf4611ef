package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hone/hone"
)

type partitionRecord struct {
	Predict []backendRecord `json:"predict"`
	Train   []backendRecord `json:"train,omitempty"`
}

type backendRecord struct {
	Backend string         `json:"backend"`
	Ops     map[string]int `json:"ops"`
}

// partitionRecordOf returns nil for a model that cannot even predict.
func partitionRecordOf(partition hone.Partition) *partitionRecord {
	if partition.Predict == nil {
		return nil
	}
	records := func(parts []hone.BackendOps) (converted []backendRecord) {
		for _, part := range parts {
			converted = append(converted, backendRecord(part))
		}
		return converted
	}
	return &partitionRecord{Predict: records(partition.Predict), Train: records(partition.Train)}
}

// rows has one for each job and backend, with the commonest ops first.
func (p *partitionRecord) rows() (rows []string) {
	if p == nil {
		return nil
	}
	add := func(job string, parts []backendRecord) {
		for _, part := range parts {
			rows = append(rows, "  "+job+"\t"+part.Backend+"\t"+part.commonestOps())
		}
	}
	add("predict", p.Predict)
	add("train", p.Train)
	return rows
}

func (r backendRecord) commonestOps() string {
	const shown = 6
	names := slices.Sorted(maps.Keys(r.Ops))
	slices.SortStableFunc(names, func(a, b string) int { return r.Ops[b] - r.Ops[a] })
	var texts []string
	for _, name := range names[:min(len(names), shown)] {
		texts = append(texts, fmt.Sprint(r.Ops[name], " ", name))
	}
	if len(names) > shown {
		texts = append(texts, "and others, which --json lists")
	}
	return strings.Join(texts, ", ")
}
