package main

import (
	"fmt"

	"github.com/hone/hone"
	"github.com/hone/hone/dataset"
)

// checkTableFlags refuses the flags of tables for other data.
func (j *job) checkTableFlags(data dataset.Dataset) error {
	if j.labelColumn != "" && !hasRows(data) && !hasRows(j.config.Validation) {
		return fmt.Errorf("%w: --label-column is for a table, and %s is not one", hone.ErrConfig, j.data)
	}
	return nil
}

// hasRows reports whether opened data is a CSV or TSV file: only that names its samples and needs no decoding.
func hasRows(data dataset.Dataset) bool {
	_, named := data.(dataset.Named)
	_, media := data.(dataset.Media)
	return named && !media
}
