package checkpoint

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"

	"github.com/hone/hone/dataset"
	"github.com/hone/hone/internal/atomicfile"
)

// WriteFile replaces path, atomically, with a file of the state as JSON and the arrays. Either may be nil.
// Each array is needed only during its turn. NaN and infinity are refused.
func WriteFile(path string, state any, arrays iter.Seq[Array]) error {
	return writeFile(atomicfile.OS{}, path, state, arrays)
}

func writeFile(system atomicfile.System, path string, state any, arrays iter.Seq[Array]) error {
	file, err := atomicfile.CreateOn(system, path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := encode(file, state, arrays); err != nil {
		return err
	}
	return file.Commit()
}

// switchable is a writer whose destination can change.
type switchable struct{ io.Writer }

func encode(w io.Writer, state any, arrays iter.Seq[Array]) error {
	digest := sha256.New()
	hashed := io.MultiWriter(w, digest)
	out := &switchable{hashed}
	archive := zip.NewWriter(out)
	names, err := addArrays(archive, arrays)
	if err != nil {
		return err
	}
	if err := addManifest(archive, state, names); err != nil {
		return err
	}
	if err := archive.Flush(); err != nil {
		return err
	}

	// The zip's list and comment are held back, since the comment ends in the digest.
	var tail bytes.Buffer
	out.Writer = &tail
	if err := archive.SetComment(fmt.Sprintf(sealFormat+"%*s", version, digestSize, "")); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if tail.Len() > dataset.MaxArrayList {
		return fmt.Errorf("the list of arrays is over the limit of %d MiB", dataset.MaxArrayList>>20)
	}
	if _, err := hashed.Write(tail.Next(tail.Len() - digestSize)); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%x", digest.Sum(nil))
	return err
}

// addArrays returns the manifest's Names.
func addArrays(archive *zip.Writer, arrays iter.Seq[Array]) (map[string][]byte, error) {
	if arrays == nil {
		return nil, nil
	}
	names, seen := map[string][]byte{}, map[string]bool{}
	for a := range arrays {
		stored := storedName(a.Name)
		if seen[stored] {
			return nil, fmt.Errorf("two arrays are named %q", a.Name)
		}
		if seen[stored] = true; stored != a.Name {
			names[stored] = []byte(a.Name)
		}
		if i := slices.IndexFunc(a.Floats, notFinite); i >= 0 {
			return nil, fmt.Errorf("array %q is not saved, because its value %d is %v", a.Name, i, a.Floats[i])
		}
		if err := dataset.AddArray(archive, dataset.Array{Name: stored, Shape: a.Shape, Floats: a.Floats}); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func notFinite(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }

func addManifest(archive *zip.Writer, state any, names map[string][]byte) (err error) {
	m := manifest{Names: names}
	if state != nil {
		if m.State, err = json.Marshal(state); err != nil {
			return fmt.Errorf("the state cannot be saved: %w", err)
		}
	} else if len(names) == 0 {
		return nil
	}
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	if len(text) > maxManifest {
		return fmt.Errorf("the state is over the limit of %d MiB", maxManifest>>20)
	}
	member, err := archive.CreateHeader(&zip.FileHeader{Name: manifestName})
	if err == nil {
		_, err = member.Write(text)
	}
	return err
}
