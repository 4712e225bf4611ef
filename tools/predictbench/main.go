// Predictbench times a Predictor for tools/peers/inference.py, which takes turns between it and LiteRT.
//
//	predictbench [-threads N] [-profile] MODEL FOLDER
//
// It prints, as one line of JSON, the number of rows in the table that each input indexes, or zero. After a line on
// standard input it reads the inputs x0, x1, ... from FOLDER as raw float32, writes the outputs there as y0, y1, ...,
// and prints an empty line. Each later line is a number of seconds to predict for, and is answered with the seconds
// that the calls took, as a line of JSON.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hone/hone"
	"github.com/hone/hone/dtype"
	"github.com/hone/hone/exec"
)

func main() {
	log.SetFlags(0)
	threads := flag.Int("threads", 1, "the cores that a call may use")
	profile := flag.Bool("profile", false, "at the end, print the time of each node on standard error")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: predictbench [-threads N] [-profile] MODEL FOLDER")
	}
	if err := run(flag.Arg(0), flag.Arg(1), *threads, *profile); err != nil {
		log.Fatal(err)
	}
}

func run(path, folder string, threads int, profile bool) error {
	model, err := hone.Open(path)
	if err != nil {
		return err
	}
	b := bench{monitor: &exec.Monitor{}}
	b.predictor, err = hone.NewPredictor(model, hone.Config{Threads: threads, Monitor: b.monitor})
	if err != nil {
		return err
	}
	defer b.predictor.Close()
	if err := b.serve(folder, bufio.NewScanner(os.Stdin)); err != nil || !profile {
		return err
	}
	return b.printProfile()
}

type bench struct {
	predictor *hone.Predictor
	monitor   *exec.Monitor
	inputs    [][]float32
	outputs   [][]float32
}

// predict keeps the memory of its outputs, as LiteRT does.
func (b *bench) predict() (err error) {
	b.outputs, err = b.predictor.PredictInto(b.outputs, b.inputs)
	return err
}

func (b *bench) serve(folder string, requests *bufio.Scanner) error {
	var tables []int
	for _, input := range b.predictor.Inputs() {
		tables = append(tables, input.Classes)
	}
	if err := json.NewEncoder(os.Stdout).Encode(tables); err != nil {
		return err
	}
	if !requests.Scan() {
		return errors.New("there are no inputs")
	}
	if err := b.predictFiles(folder); err != nil {
		return err
	}
	fmt.Println()
	for requests.Scan() {
		seconds, err := strconv.ParseFloat(requests.Text(), 64)
		if err != nil {
			return err
		}
		times, err := b.time(time.Duration(seconds * float64(time.Second)))
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(times); err != nil {
			return err
		}
	}
	return requests.Err()
}

// predictFiles reads the inputs, and writes their outputs.
func (b *bench) predictFiles(folder string) error {
	for i := range b.predictor.Inputs() {
		raw, err := os.ReadFile(filepath.Join(folder, fmt.Sprint("x", i)))
		if err != nil {
			return err
		}
		b.inputs = append(b.inputs, dtype.View[float32](raw))
	}
	if err := b.predict(); err != nil {
		return err
	}
	for i, values := range b.outputs {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint("y", i)), dtype.AsBytes(values), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// time predicts for about that long, and returns the seconds of each call. Short calls are timed in groups, so that
// reading the clock does not count.
func (b *bench) time(length time.Duration) ([]float64, error) {
	const shortestGroup, fewestGroups = 100 * time.Microsecond, 3
	var times []float64
	calls := 1
	for began := time.Now(); time.Since(began) < length || len(times) < fewestGroups; {
		start := time.Now()
		for range calls {
			if err := b.predict(); err != nil {
				return nil, err
			}
		}
		elapsed := time.Since(start)
		times = append(times, elapsed.Seconds()/float64(calls))
		if elapsed < shortestGroup {
			calls *= 2
		}
	}
	return times, nil
}

// printProfile prints the least time that each node takes in some calls, on all workers together, and the sums by op.
func (b *bench) printProfile() error {
	const calls = 10
	var best []exec.Timing
	described := map[int]exec.Event{}
	defer b.monitor.Observe(func(event exec.Event) {
		if event.Kind == exec.OpEnded {
			described[event.Node] = event
		}
	})()
	for range calls {
		var profile exec.Profile
		remove := b.monitor.Observe(profile.Record)
		err := b.predict()
		remove()
		if err != nil {
			return err
		}
		timings := profile.Stats().Timings
		for i := range best {
			timings[i].Elapsed = min(timings[i].Elapsed, best[i].Elapsed)
		}
		best = timings
	}
	var ops []string
	byOp := map[string]time.Duration{}
	for _, timing := range best {
		event := described[timing.Node]
		op := event.Backend + "." + timing.Op
		log.Printf("%9.1f µs  %s %v -> %v", 1e6*timing.Elapsed.Seconds(), op, event.In, timing.Shape)
		if !slices.Contains(ops, op) {
			ops = append(ops, op)
		}
		byOp[op] += timing.Elapsed
	}
	slices.SortFunc(ops, func(a, b string) int { return cmp.Compare(byOp[b], byOp[a]) })
	for _, op := range ops {
		log.Printf("%9.1f µs  all of %s", 1e6*byOp[op].Seconds(), op)
	}
	return nil
}
