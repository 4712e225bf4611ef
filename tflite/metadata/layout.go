package metadata

import "github.com/hone/hone/tflite/schema"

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
	modelSubgraphs, modelParserVersion                                                  = 3, 7
	graphInputs, graphOutputs, graphOutputUnits, graphOutputGroups, graphCustom         = 2, 3, 6, 8, 9
	tensorName, tensorDescription, tensorContent, tensorUnits, tensorStats, tensorFiles = 0, 1, 3, 4, 5, 6
	contentProperties                                                                   = 1
	imageColorSpace                                                                     = 0
	audioSampleRate, audioChannels                                                      = 0, 1
	unitOptions                                                                         = 1
	normalizationMean, normalizationStd                                                 = 0, 1
	fileName, fileType                                                                  = 0, 2
	customName, customData                                                              = 0, 1
)

// The values that we use, an enumeration or union a line.
const (
	featureTag, imageTag, audioTag                         = 1, 2, 4
	normalizationTag, calibrationTag, thresholdingTag      = 1, 2, 3
	rgb, grayscale                                         = 1, 2
	unknownFile, axisLabels, valueLabels, scoreCalibration = 0, 2, 3, 4
)

// The first versions of the schema that have what we write.
const firstVersion, audioVersion, customVersion = "1.0.0", "1.3.0", "1.5.0"

func table(name string, of *schema.Layout) schema.Field {
	return schema.Field{Name: name, Kind: schema.Table, Of: of}
}

func tables(name string, of *schema.Layout) schema.Field {
	return schema.Field{Name: name, Kind: schema.Tables, Of: of}
}

// The layouts of the metadata's tables. A slot that we use is keyed by its constant, and the others follow in order.
var (
	modelLayout = &schema.Layout{Name: "ModelMetadata", Fields: []schema.Field{
		schema.Text.Named("name"),
		schema.Text.Named("description"),
		schema.Text.Named("version"),
		modelSubgraphs: tables("subgraph_metadata", graphLayout),
		schema.Text.Named("author"),
		schema.Text.Named("license"),
		tables("associated_files", fileLayout),
		modelParserVersion: schema.Text.Named("min_parser_version"),
	}}
	graphLayout = &schema.Layout{Name: "SubGraphMetadata", Fields: []schema.Field{
		schema.Text.Named("name"),
		schema.Text.Named("description"),
		graphInputs:  tables("input_tensor_metadata", tensorLayout),
		graphOutputs: tables("output_tensor_metadata", tensorLayout),
		tables("associated_files", fileLayout),
		tables("input_process_units", unitLayout),
		graphOutputUnits: tables("output_process_units", unitLayout),
		tables("input_tensor_groups", groupLayout),
		graphOutputGroups: tables("output_tensor_groups", groupLayout),
		graphCustom:       tables("custom_metadata", customLayout),
	}}
	tensorLayout = &schema.Layout{Name: "TensorMetadata", Fields: []schema.Field{
		tensorName:        schema.Text.Named("name"),
		tensorDescription: schema.Text.Named("description"),
		schema.Texts.Named("dimension_names"),
		tensorContent: table("content", contentLayout),
		tensorUnits:   tables("process_units", unitLayout),
		tensorStats:   table("stats", statsLayout),
		tensorFiles:   tables("associated_files", fileLayout),
	}}
	contentLayout = &schema.Layout{Name: "Content", Fields: []schema.Field{
		schema.Byte.Named("content_properties_type"),
		contentProperties: {Name: "content_properties", Kind: schema.Member, Members: contentMembers},
		table("range", schema.NewLayout("ValueRange", schema.Int.Named("min"), schema.Int.Named("max"))),
	}}
	contentMembers = schema.Union{
		featureTag: schema.NewLayout("FeatureProperties"),
		imageTag: {Name: "ImageProperties", Fields: []schema.Field{
			imageColorSpace: schema.Byte.Named("color_space"),
			table("default_size", schema.NewLayout("ImageSize", schema.Int.Named("width"), schema.Int.Named("height"))),
		}},
		3: schema.NewLayout("BoundingBoxProperties",
			schema.Ints.Named("index"), schema.Byte.Named("type"), schema.Byte.Named("coordinate_type")),
		audioTag: {Name: "AudioProperties", Fields: []schema.Field{
			audioSampleRate: schema.Int.Named("sample_rate"),
			audioChannels:   schema.Int.Named("channels"),
		}},
	}
	unitLayout = &schema.Layout{Name: "ProcessUnit", Fields: []schema.Field{
		schema.Byte.Named("options_type"),
		unitOptions: {Name: "options", Kind: schema.Member, Members: unitMembers},
	}}
	unitMembers = schema.Union{
		normalizationTag: {Name: "NormalizationOptions", Fields: []schema.Field{
			normalizationMean: schema.Floats.Named("mean"),
			normalizationStd:  schema.Floats.Named("std"),
		}},
		calibrationTag: schema.NewLayout("ScoreCalibrationOptions",
			schema.Byte.Named("score_transformation"), schema.Float.Named("default_score")),
		thresholdingTag: schema.NewLayout("ScoreThresholdingOptions", schema.Float.Named("global_score_threshold")),
		4:               schema.NewLayout("BertTokenizerOptions", tables("vocab_file", fileLayout)),
		5: schema.NewLayout("SentencePieceTokenizerOptions",
			tables("sentencePiece_model", fileLayout), tables("vocab_file", fileLayout)),
		6: schema.NewLayout("RegexTokenizerOptions",
			schema.Text.Named("delim_regex_pattern"), tables("vocab_file", fileLayout)),
	}
	fileLayout = &schema.Layout{Name: "AssociatedFile", Fields: []schema.Field{
		fileName: schema.Text.Named("name"),
		schema.Text.Named("description"),
		fileType: schema.Byte.Named("type"),
		schema.Text.Named("locale"),
		schema.Text.Named("version"),
	}}
	statsLayout  = schema.NewLayout("Stats", schema.Floats.Named("max"), schema.Floats.Named("min"))
	groupLayout  = schema.NewLayout("TensorGroup", schema.Text.Named("name"), schema.Texts.Named("tensor_names"))
	customLayout = &schema.Layout{Name: "CustomMetadata", Fields: []schema.Field{
		customName: schema.Text.Named("name"),
		customData: schema.Data.Named("data"),
	}}
)
