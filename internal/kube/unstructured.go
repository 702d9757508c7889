package kube

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Unstructured decodes the whole object anew. Items of a list carry no kind, so r supplies it.
func (o *Object) Unstructured(r Resource) (*unstructured.Unstructured, error) { return o.Without(r) }

// Without is Unstructured less the fields of these names, at the second level, such as managedFields.
func (o *Object) Without(r Resource, names ...string) (*unstructured.Unstructured, error) {
	object, err := DecodeMap(o.Raw, names...)
	if err != nil {
		return nil, err
	}
	u := &unstructured.Unstructured{Object: object}
	u.SetGroupVersionKind(r.GroupVersion().WithKind(r.Kind))
	return u, nil
}

// DecodeMap decodes as apimachinery does, with whole numbers as int64, but passes over the second level's fields of these names.
// Decoding what members send is the largest cost of a copy, and most of a workload is in two such fields.
func DecodeMap(raw []byte, without ...string) (map[string]any, error) {
	d := mapDecoders.Get().(*mapDecoder)
	defer mapDecoders.Put(d)
	d.Reset(bytes.NewBuffer(raw), lenient)
	value, err := d.value(without)
	object, isObject := value.(map[string]any)
	if err == nil && (!isObject || len(bytes.Trim(raw[d.InputOffset():], " \t\r\n")) > 0) {
		err = errors.New("the JSON is not one object")
	}
	return object, err
}

type mapDecoder struct {
	jsontext.Decoder
	// texts has recent short strings by the hash of their JSON. One copy's names, and most of its values, are the next one's too.
	texts [512]struct {
		quoted string
		value  any
	}
}

const longestShared = 80

var (
	mapDecoders = sync.Pool{New: func() any { return &mapDecoder{} }}
	textSeed    = maphash.MakeSeed()
)

// text reads a string.
func (d *mapDecoder) text() (any, error) {
	quoted, err := d.ReadValue()
	if err != nil {
		return "", err
	}
	if len(quoted) > longestShared {
		return unquote(quoted), nil
	}
	known := &d.texts[maphash.Bytes(textSeed, quoted)%uint64(len(d.texts))]
	if known.quoted != string(quoted) {
		known.quoted, known.value = string(quoted), unquote(quoted)
	}
	return known.value, nil
}

func unquote(quoted []byte) string {
	text, _ := jsontext.AppendUnquote(make([]byte, 0, longestShared), quoted) // it mends invalid UTF-8, and the decoder has checked the rest
	return string(text)
}

func (d *mapDecoder) value(without []string) (any, error) {
	if d.PeekKind() == '"' {
		return d.text()
	}
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case 't', 'f':
		return token.Bool(), nil
	case '0':
		text := token.String()
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole, nil
		}
		return strconv.ParseFloat(text, 64)
	case '[':
		items := []any{}
		for d.PeekKind() != ']' {
			item, err := d.value(without)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err = d.ReadToken()
		return items, err
	case '{':
		return d.fields(without)
	}
	return nil, nil
}

func (d *mapDecoder) fields(without []string) (map[string]any, error) {
	fields := map[string]any{}
	for d.PeekKind() != '}' {
		name, err := d.text()
		if err != nil {
			return nil, err
		}
		if name := name.(string); d.StackDepth() == 2 && slices.Contains(without, name) {
			_, err = d.ReadValue() // SkipValue goes token by token
		} else {
			fields[name], err = d.value(without)
		}
		if err != nil {
			return nil, err
		}
	}
	_, err := d.ReadToken()
	return fields, err
}
