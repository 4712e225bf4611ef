package tflite

import "hash/crc32"

// Checksum tells the file's weights from those of the same model before or after training. It is the sum of a CRC-32
// for each constant of real numbers, over the first 4 KiB of its data. The format and the metadata have no part in it.
func (f *File) Checksum() (sum uint32) {
	const sampled = 4 << 10
	file := f.parsed()
	for _, subgraph := range file.Subgraphs {
		for _, tensor := range subgraph.Tensors {
			if data := tensor.Data.Of(file.Data); tensor.IsReal() {
				sum += crc32.ChecksumIEEE(data[:min(len(data), sampled)])
			}
		}
	}
	return sum
}
