package metadata

import "github.com/hone/hone/tflite/internal/flat"

const (
	// entryName is the model's metadata entry that holds a flatbuffer with this identifier.
	entryName  = "TFLITE_METADATA"
	identifier = "M001"
	// thresholdsName is the custom metadata that holds a little-endian float32 for each output. The schema's
	// own ScoreThresholdingOptions would tell other runtimes to drop the scores below it.
	thresholdsName = "HONE_ANOMALY_THRESHOLDS"
)

// The slots that we use, a table a line.
const (
	modelSubgraphs, modelFiles, modelParserVersion                   = 3, 6, 7
	graphInputs, graphOutputs, graphFiles, graphCustom               = 2, 3, 4, 9
	tensorName, tensorContent, tensorUnits, tensorStats, tensorFiles = 0, 3, 4, 5, 6
	contentProperties                                                = 1
	imageColorSpace                                                  = 0
	audioSampleRate, audioChannels                                   = 0, 1
	unitOptions                                                      = 1
	normalizationMean, normalizationStd                              = 0, 1
	fileName, fileType                                               = 0, 2
	customName, customData                                           = 0, 1
)

// The values that we use, an enumeration or union a line.
const (
	featureTag, imageTag, audioTag   = 1, 2, 4
	normalizationTag, calibrationTag = 1, 2
	rgb, grayscale                   = 1, 2
	axisLabels, scoreCalibration     = 2, 4
)

// The first versions of the schema that have what we write.
const firstVersion, audioVersion, customVersion = "1.0.0", "1.3.0", "1.5.0"

type (
	tables = map[int]*flat.Layout
	unions = map[int]flat.Union
)

var (
	fileLayout = &flat.Layout{Name: "AssociatedFile", Slots: "ssbss"}
	unitLayout = &flat.Layout{Name: "ProcessUnit", Slots: "bu", Unions: unions{unitOptions: {
		normalizationTag: {Name: "NormalizationOptions", Slots: "II"},
		calibrationTag:   {Name: "ScoreCalibrationOptions", Slots: "bi"},
		3:                {Name: "ScoreThresholdingOptions", Slots: "i"},
		4:                {Name: "BertTokenizerOptions", Slots: "T", Tables: tables{0: fileLayout}},
		5:                {Name: "SentencePieceTokenizerOptions", Slots: "TT", Tables: tables{0: fileLayout, 1: fileLayout}},
		6:                {Name: "RegexTokenizerOptions", Slots: "sT", Tables: tables{1: fileLayout}},
	}}}
	contentLayout = &flat.Layout{Name: "Content", Slots: "but", Tables: tables{2: {Name: "ValueRange", Slots: "ii"}},
		Unions: unions{contentProperties: {
			featureTag: {Name: "FeatureProperties"},
			imageTag:   {Name: "ImageProperties", Slots: "bt", Tables: tables{1: {Name: "ImageSize", Slots: "ii"}}},
			3:          {Name: "BoundingBoxProperties", Slots: "Ibb"},
			audioTag:   {Name: "AudioProperties", Slots: "ii"},
		}}}
	tensorLayout = &flat.Layout{Name: "TensorMetadata", Slots: "ssStTtT", Tables: tables{
		tensorContent: contentLayout, tensorUnits: unitLayout, tensorStats: {Name: "Stats", Slots: "II"}, tensorFiles: fileLayout,
	}}
	groupLayout = &flat.Layout{Name: "TensorGroup", Slots: "sS"}
	modelLayout = &flat.Layout{Name: "ModelMetadata", Slots: "sssTssTs", Tables: tables{
		modelFiles: fileLayout,
		modelSubgraphs: {Name: "SubGraphMetadata", Slots: "ssTTTTTTTT", Tables: tables{
			graphInputs: tensorLayout, graphOutputs: tensorLayout, graphFiles: fileLayout, 5: unitLayout, 6: unitLayout,
			7: groupLayout, 8: groupLayout, graphCustom: {Name: "CustomMetadata", Slots: "sD"},
		}},
	}}
)
