package tests

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hone/hone/internal/honetest"
	"github.com/hone/hone/internal/modeltest"
)

// liteRTScores returns a model's scores for each WAV file in a folder, from features that hone has no part in.
func liteRTScores(t *testing.T, model, frontend, folder string) (scores map[string][]float32) {
	require.NoError(t, json.Unmarshal(honetest.Python(t, "tools/peers/keywords.py", model, frontend, folder), &scores))
	return scores
}

// requireDigitsInLiteRT checks a tuned model on the speakers that it has not heard.
func requireDigitsInLiteRT(t *testing.T, model, frontend string, least float64) {
	digits := strings.Fields("eight five four nine one seven six three two zero")
	var wanted []int
	var scores [][]float32
	for name, row := range liteRTScores(t, model, frontend, modeltest.Shared(t, "data/digit_recordings/test")) {
		wanted = append(wanted, slices.Index(digits, path.Dir(name)))
		scores = append(scores, row)
	}
	require.Len(t, scores, 200)
	accuracy := honetest.Agreement(wanted, honetest.TopClasses(scores))
	t.Logf("accuracy %.3f", accuracy)
	require.GreaterOrEqual(t, accuracy, least)
}

// slowed returns openWakeWord's clip at a fraction of its speed, as a WAV file.
func slowed(t *testing.T, speed float64) []byte {
	const headerBytes = 44
	file := must(os.ReadFile(modeltest.Shared(t, "data/openwakeword/alexa_test.wav")))(t)
	clip := make([]int16, (len(file)-headerBytes)/2)
	must(binary.Decode(file[headerBytes:], binary.LittleEndian, clip))(t)
	var sound []int16
	for at := 0.0; at < float64(len(clip)-1); at += speed {
		whole, part := math.Modf(at)
		sound = append(sound, int16((1-part)*float64(clip[int(whole)])+part*float64(clip[int(whole)+1])))
	}
	return honetest.WAV(t, 16000, sound)
}

// writeWakeWords fills words/ with slowed copies of the clip, and spoken digits as negatives. The original is a test.
func writeWakeWords(t *testing.T, s tutorial) {
	for i := range 12 {
		s.Write(fmt.Sprintf("words/train/alexa/%d.wav", i), slowed(t, 0.55+0.015*float64(i)))
	}
	for _, speed := range []float64{0.56, 0.59, 0.62, 0.65, 0.68, 0.71, 1} {
		s.Write(fmt.Sprintf("words/test/alexa/%v.wav", speed), slowed(t, speed))
	}
	s.copyShared("words/train/other", "data/digit_recordings/train")
	s.copyShared("words/test/other", "data/digit_recordings/test")
}

func TestTheSoundTutorial(t *testing.T) {
	s := tutorial{newShell(t), t}
	s.copyShared("yamnet.tflite", "models/yamnet_meta.tflite")
	s.copyShared("sounds", "data/spoken_digits/wav")
	s.copyShared("new.wav", "data/spoken_digits/wav/test/one/1_george_0.wav")
	s.copyShared("kws.tflite", "models/kws_dscnn_int8.tflite")
	s.copyShared("digits", "data/digit_recordings")
	s.copyShared("alexa.tflite", "data/openwakeword/alexa_v0.1.tflite")
	s.copyShared("models", "data/openwakeword")
	s.Write("word.wav", slowed(t, 0.6))
	writeWakeWords(t, s)
	before := s.Records("eval alexa.tflite --frontend openwakeword:models --positive alexa --data words/test")[0]
	require.Less(t, before.Number("recall"), 0.5)
	require.Greater(t, before.Number("recall"), 0.0, "the shipped model wakes on the original")

	printed := s.follow("sound.md", 8)
	t.Run("a waveform", func(t *testing.T) {
		require.Greater(t, figure(t, printed[1], "accuracy"), 0.9)
		require.Contains(t, printed[2], "new.wav: one (")
	})
	t.Run("keywords", func(t *testing.T) {
		require.Contains(t, printed[4], "through the front end mlperf, from the model's metadata")
		require.Greater(t, figure(t, printed[4], "accuracy"), 0.8)
	})
	t.Run("keywords in LiteRT", func(t *testing.T) {
		requireDigitsInLiteRT(t, s.Path("my-kws.tflite"), "mlperf", 0.82)
	})
	t.Run("the wake word", func(t *testing.T) {
		require.Contains(t, printed[6], "recall 1.0000")
		require.LessOrEqual(t, figure(t, printed[6], "false_alarms"), 2.0)
		require.Contains(t, printed[7], "word.wav: alexa (")
	})
	t.Run("the wake word in LiteRT, as a stream", func(t *testing.T) {
		woken := map[string]int{}
		frontend := "openwakeword:" + s.Path("models")
		for name, highest := range liteRTScores(t, s.Path("my-wake.tflite"), frontend, s.Path("words/test")) {
			if class, _, _ := strings.Cut(name, "/"); highest[0] > 0.5 {
				woken[class]++
			}
		}
		t.Log(woken)
		require.Equal(t, 7, woken["alexa"])
		require.LessOrEqual(t, woken["other"], 2)
	})
}

func TestMicroSpeechLearnsDigitsFromRecordings(t *testing.T) {
	s := newShell(t)
	s.Run(0, "train --frontend micro_speech --out out.tflite", honetest.RealModel(t, "micro_speech_int8"),
		"--data", modeltest.Shared(t, "data/digit_recordings/train"))
	requireDigitsInLiteRT(t, s.Path("out.tflite"), "micro_speech", 0.55)
}

func TestAStreamingWakeWordIsJudgedByItsFalseAlarmsAnHour(t *testing.T) {
	s := tutorial{newLinuxShell(t), t}
	s.copyShared("wake.tflite", "models/mww_okay_nabu_int8.tflite")
	s.copyShared("words", "cases/feature-model/words")
	const train = "train wake.tflite --data words --positive wake --sample-rate 16000 --out out.tflite"
	_, stderr := s.Run(1, train)
	require.Contains(t, stderr, "Pass --frontend with the front end that the device runs; "+
		"these fit its shape: micro_speech, microwakeword\n")
	const tune = train + " --frontend microwakeword"
	least, _ := leastLimit(t, s.Shell, tune)
	require.LessOrEqual(t, least, 72)
	require.LessOrEqual(t, peakOf(t, s.Shell, withLimit(tune, least)), float64(least))
	predicted := s.Records("predict out.tflite --data words/wake/0.wav")[0]
	require.Equal(t, "wake", predicted["label"])
	require.Len(t, predicted["y0"], 1)

	// A "negative" of 18 s that has the word twice.
	const headerBytes, apart = 44, 9 * 16000
	sound := make([]int16, 2*apart)
	word := s.Read("words/wake/0.wav")[headerBytes:]
	for _, start := range []int{apart / 2, 3 * apart / 2} {
		must(binary.Decode(word, binary.LittleEndian, sound[start:][:len(word)/2]))(t)
	}
	s.Write("words/other/long.wav", honetest.WAV(t, 16000, sound))
	scores := s.Records("eval out.tflite --data words")[0]
	require.InDelta(t, 1, scores.Number("recall"), 0)
	require.InDelta(t, 18.0/3600, scores.Number("negative_hours"), 1e-9)
	require.InDelta(t, 400, scores.Number("false_alarms_per_hour"), 1e-6)
	for _, key := range []string{"precision", "auc", "suggested"} {
		require.Contains(t, scores, key)
	}
}

func TestFrontEndsKeepToTheMemoryLimit(t *testing.T) {
	for model, flags := range map[string]string{
		"models/kws_dscnn_int8.tflite":        "--frontend mlperf",
		"data/openwakeword/alexa_v0.1.tflite": "--frontend openwakeword:models --positive one",
	} {
		t.Run(path.Base(model), func(t *testing.T) {
			s := tutorial{newLinuxShell(t), t}
			s.copyShared("model.tflite", model)
			s.copyShared("models", "data/openwakeword")
			s.copyShared("sounds", "data/spoken_digits/wav/test")
			line := trainOnce + "--data sounds " + flags
			least, _ := leastLimit(t, s.Shell, line)
			peak := peakOf(t, s.Shell, withLimit(line, least))
			t.Logf("%.1f MiB of %d", peak, least)
			require.LessOrEqual(t, peak, float64(least))
		})
	}
}
