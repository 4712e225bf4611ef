package imagefile

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"slices"
)

// MaxLevels bounds the levels of a mask.
const MaxLevels = 256

// Level is a value that a mask's pixels have.
type Level struct {
	// Value is a grey level or an index into a palette, or -1 in a colour mask.
	Value  int
	Colour color.RGBA
}

// Mask is an image of a few levels.
type Mask struct {
	Size image.Point
	// Pixels has an index into Levels for each pixel, row after row.
	Pixels []byte
	Levels []Level
	// Paletted says that the levels' values index a palette.
	Paletted bool
}

const resaveMask = "save it as a PNG from the labelling tool, and resize masks only by nearest neighbour"

// MaskMemory returns an upper estimate of the bytes that DecodeMask takes.
func (f *File) MaskMemory() int64 { return f.Memory() + 2*f.pixels() }

// DecodeMask returns the upright mask. It refuses one whose levels have been mixed by compression or by resizing.
func (f *File) DecodeMask() (Mask, error) {
	if f.name == "JPEG" {
		return Mask{}, errors.New("it is a JPEG, whose compression mixes the classes; " + resaveMask)
	}
	decoded, err := f.decode(f.content)
	if err != nil {
		return Mask{}, f.damaged(err)
	}
	var m Mask
	switch decoded.(type) {
	case *image.YCbCr, *image.NYCbCrA:
		return Mask{}, errors.New("it is a lossy WebP, whose compression mixes the classes; " + resaveMask)
	default:
		m, err = maskOf(decoded)
	}
	if err != nil {
		return Mask{}, err
	}
	if m.isAntialiased() {
		return Mask{}, fmt.Errorf("it is antialiased or was once a JPEG, as most of its %d levels lie only along "+
			"edges; %s", len(m.Levels), resaveMask)
	}
	return m.TurnedLike(f), nil
}

// maskOf numbers the distinct values of an image's pixels.
func maskOf(img image.Image) (Mask, error) {
	var pix []byte
	var stride, depth int
	var levelOf func(pixel []byte) Level
	switch img := img.(type) {
	case *image.Gray:
		pix, stride, depth = img.Pix, img.Stride, 1
		levelOf = func(pixel []byte) Level { return greyLevel(int(pixel[0])) }
	case *image.Gray16:
		pix, stride, depth = img.Pix, img.Stride, 2
		levelOf = func(pixel []byte) Level { return greyLevel(int(pixel[0])<<8 | int(pixel[1])) }
	case *image.Paletted:
		pix, stride, depth = img.Pix, img.Stride, 1
		levelOf = func(pixel []byte) Level { return paletteLevel(img.Palette, int(pixel[0])) }
	default:
		plain, ok := img.(*image.NRGBA)
		if !ok {
			plain = image.NewNRGBA(img.Bounds())
			draw.Draw(plain, plain.Rect, img, plain.Rect.Min, draw.Src)
		}
		pix, stride, depth = plain.Pix, plain.Stride, 4
		levelOf = colourLevel
	}
	m := Mask{Size: img.Bounds().Size()}
	m.Pixels = make([]byte, 0, m.Size.X*m.Size.Y)
	indexOf := map[Level]byte{}
	var last []byte // the pixel before, whose index serves for a run
	var index byte
	for y := range m.Size.Y {
		for row := pix[y*stride:][:m.Size.X*depth]; len(row) > 0; row = row[depth:] {
			if last == nil || row[0] != last[0] || depth > 1 && string(row[:depth]) != string(last) {
				last = row[:depth]
				level := levelOf(last)
				if _, seen := indexOf[level]; !seen {
					if len(m.Levels) == MaxLevels {
						return Mask{}, fmt.Errorf("it has over %d colours, so it is a photo or is antialiased; %s",
							MaxLevels, resaveMask)
					}
					indexOf[level] = byte(len(m.Levels))
					m.Levels = append(m.Levels, level)
				}
				index = indexOf[level]
			}
			m.Pixels = append(m.Pixels, index)
		}
	}
	paletted, hasPalette := img.(*image.Paletted)
	m.Paletted = hasPalette && !isGreyScale(paletted.Palette, m.Levels)
	if depth == 4 || hasPalette && !m.Paletted {
		m.settleColours()
	}
	return m, nil
}

func greyLevel(value int) Level {
	grey := uint8(min(value, 255))
	return Level{value, color.RGBA{grey, grey, grey, 255}}
}

func paletteLevel(palette color.Palette, index int) Level {
	level := Level{index, color.RGBA{A: 255}}
	if index < len(palette) {
		c, _ := color.NRGBAModel.Convert(palette[index]).(color.NRGBA)
		level.Colour = color.RGBA{c.R, c.G, c.B, 255}
	}
	return level
}

// colourLevel gives all that is more transparent than not the zero colour.
func colourLevel(pixel []byte) Level {
	if pixel[3] < 128 {
		return Level{Value: -1}
	}
	return Level{-1, color.RGBA{pixel[0], pixel[1], pixel[2], 255}}
}

func isGrey(c color.RGBA) bool { return c.R == c.G && c.G == c.B }

// isGreyScale reports whether a palette only stores greys more compactly, as an optimizer of PNG files leaves it. Its
// indices then mean nothing.
func isGreyScale(palette color.Palette, used []Level) bool {
	for index := range palette {
		if !isGrey(paletteLevel(palette, index).Colour) {
			return false
		}
	}
	seen := map[color.RGBA]bool{}
	for _, level := range used {
		seen[level.Colour] = true
	}
	return len(seen) == len(used)
}

// settleColours makes what is transparent black, and gives the levels values if all are grey.
func (m *Mask) settleColours() {
	transparent, black := Level{Value: -1}, Level{-1, color.RGBA{A: 255}}
	if len(m.Levels) == 2 && slices.Contains(m.Levels, transparent) && slices.Contains(m.Levels, black) {
		m.Levels[slices.Index(m.Levels, black)].Colour = color.RGBA{255, 255, 255, 255} // ink on a clear layer
	}
	allGrey := !slices.ContainsFunc(m.Levels, func(level Level) bool { return !isGrey(level.Colour) })
	for i, level := range m.Levels {
		m.Levels[i].Colour.A = 255
		if allGrey {
			m.Levels[i] = greyLevel(int(level.Colour.R))
		}
	}
}

// isAntialiased reports whether most levels are artefacts. Those of resizing lie between a darker and a brighter
// neighbour. Those of compression are many, and hardly anywhere fill a square of four pixels.
func (m Mask) isAntialiased() bool {
	const (
		fewestBlends, fewestSpecks = 2, 8
		solidShare                 = 4 // a speck has under one solid pixel in so many
	)
	if len(m.Levels) < 2+fewestBlends {
		return false
	}
	var brightness, count, between, solid [MaxLevels]int
	for i, level := range m.Levels {
		brightness[i] = 3*int(level.Colour.R) + 6*int(level.Colour.G) + int(level.Colour.B) + max(level.Value-255, 0)
	}
	isBetween := func(before, at, after byte) bool {
		return int64(brightness[before]-brightness[at])*int64(brightness[at]-brightness[after]) > 0
	}
	width, p := m.Size.X, m.Pixels
	for y := 1; y < m.Size.Y-1; y++ {
		for i := y*width + 1; i < (y+1)*width-1; i++ {
			at := p[i]
			count[at]++
			switch {
			case p[i+1] == at && p[i+width] == at && p[i+width+1] == at:
				solid[at]++
			case isBetween(p[i-1], at, p[i+1]) || isBetween(p[i-width], at, p[i+width]):
				between[at]++
			}
		}
	}
	var blends, specks, covered int
	for i := range m.Levels {
		isBlend, isSpeck := 2*between[i] > count[i], solidShare*solid[i] < count[i]
		if isBlend {
			blends++
		}
		if isSpeck {
			specks++
		}
		if isBlend || isSpeck {
			covered += count[i]
		}
	}
	mixed := 2*blends >= len(m.Levels) || specks >= fewestSpecks && 2*specks > len(m.Levels)
	return mixed && 2*covered < len(p) // a mask that is all detail has no edges to tell by
}

// TurnedLike returns the mask as an image's EXIF orientation would turn it.
func (m Mask) TurnedLike(f *File) Mask {
	o := f.orientation()
	if o == upright {
		return m
	}
	turned := m
	turned.Size = o.turnSize(m.Size)
	turned.Pixels = make([]byte, len(m.Pixels))
	for i, pixel := range m.Pixels {
		x, y := i%m.Size.X, i/m.Size.X
		if o.mirrorX {
			x = m.Size.X - 1 - x
		}
		if o.mirrorY {
			y = m.Size.Y - 1 - y
		}
		if o.transpose {
			x, y = y, x
		}
		turned.Pixels[y*turned.Size.X+x] = pixel
	}
	return turned
}
