package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file writes the Go that leads from a library's table to one kernel. It is all switches and direct calls, which
// keep the arguments on the caller's stack. A table of function values would not.

func dispatcherName(t target, f family) string { return f.name + strings.ToUpper(t.name) }

// dispatcher declares a family's kernels for one target, and a switch over them.
func dispatcher(t target, f family, kernels []kernel) string {
	var cases, declarations strings.Builder
	for _, k := range kernels {
		fmt.Fprintf(&cases, "case %s:\n%s(args)\n", k.key, symbol(t, f, k))
		fmt.Fprintf(&declarations, "\n//go:noescape\nfunc %s(args *%sArgs)\n", symbol(t, f, k), f.name)
	}
	otherwise := `panic("simd: no such kernel")`
	if t.core != nil {
		otherwise = dispatcherName(target{name: t.label}, f) + "(key, args)"
	}
	return fmt.Sprintf("\nfunc %s(key int, args *%sArgs) {\nswitch key {\n%sdefault:\n%s\n}\n}\n%s",
		dispatcherName(t, f), f.name, &cases, otherwise, &declarations)
}

// dispatchFiles returns, by name, a file with the table's methods for each architecture, and one for all others.
func (l library) dispatchFiles() map[string]string {
	byArch := map[string][]target{}
	for _, t := range l.targets {
		byArch[t.arch] = append(byArch[t.arch], t)
	}
	files := map[string]string{}
	for arch, targets := range byArch {
		files["gen_dispatch_"+arch+".go"] = header + l.methods(targets)
	}
	native := strings.Join(slices.Sorted(maps.Keys(byArch)), " || ")
	constraint := fmt.Sprintf("//go:build purego || !(%s)\n\n", native)
	files["gen_dispatch_other.go"] = generatedMark + constraint + l.methods(nil)
	return files
}

// methods gives each family's method, which picks among the targets.
func (l library) methods(targets []target) string {
	var text strings.Builder
	fmt.Fprintf(&text, "package %s\n", l.name)
	for _, f := range l.families {
		fmt.Fprintf(&text, "\nfunc (s *%s) %s(key int, args *%sArgs) {\nswitch s {\n", l.table, f.method, f.name)
		for _, t := range targets {
			fmt.Fprintf(&text, "case &%s:\n%s(key, args)\n", t.name, dispatcherName(t, f))
		}
		fmt.Fprintf(&text, "default:\npanic(%q)\n}\n}\n", "simd: the portable kernels have no assembly")
	}
	return text.String()
}

// isaDeclaration declares the target's simd.ISA.
func isaDeclaration(t target) string {
	var rows [2][]int
	for form := range rows {
		for width := 0; width <= t.maxWidth; width++ {
			rows[form] = append(rows[form], maxRows(t, form == 1, max(width, 1)))
		}
	}
	schedule := ""
	if t.core != nil {
		schedule = fmt.Sprintf("schedule: %q,\n", t.core.name)
	}
	return fmt.Sprintf("var %s = ISA{\nname: %q,\n%slanes: %d,\nfreeTail: %t,\ntileRows: %#v,\n}\n",
		t.name, cmp.Or(t.label, t.name), schedule, t.lanes, t.freeTail, rows)
}

// setDeclaration declares the target's quantized.Set.
func setDeclaration(t target) string {
	rows := make([]int, t.maxWidth+1)
	for _, width := range integerTileWidths(t) {
		rows[width] = integerTileRows(t, width)
	}
	const fields = "name: %q,\nlanes: %d,\ngroup: %d,\nstaging: %s,\n" +
		"tileRows: %#v,\ndepthwisePixels: %d,\nunfused: %t,\n"
	return fmt.Sprintf("var %s = Set{\n"+fields+"}\n",
		t.name, cmp.Or(t.label, t.name), t.lanes, t.dot.group, t.dot.staging, rows, depthwisePixels(t), t.unfused)
}
