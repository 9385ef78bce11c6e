package render

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/kind"
)

func (r Renderer) columns() []kind.Column[kind.Object] {
	if columns := r.Endpoint.Body.Columns; len(columns) > 0 {
		return columns
	}
	return []kind.Column[kind.Object]{kind.NameColumn[kind.Object](), {
		Name: "Created At", Type: "date", Description: "When the object was created.",
		Cell: func(obj kind.Object, _ time.Time) any { return obj.GetCreationTimestamp().UTC().Format(time.RFC3339) },
	}}
}

// appendTableHead appends a table up to its rows, without a closing brace.
func (r Renderer) appendTableHead(dst []byte, listMeta metav1.ListMeta, withColumns bool) ([]byte, error) {
	var definitions []metav1.TableColumnDefinition
	if withColumns {
		for _, c := range r.columns() {
			d := metav1.TableColumnDefinition{Name: c.Name, Type: cmp.Or(c.Type, "string"), Format: c.Format, Description: c.Description}
			if c.Wide {
				d.Priority = 1
			}
			definitions = append(definitions, d)
		}
	}
	dst, err := appendListHead(dst, r.As, listMeta)
	if err != nil {
		return dst, err
	}
	return codec.AppendJSON(append(dst, `,"columnDefinitions":`...), definitions)
}

func (r Renderer) appendRow(dst []byte, item Item, now time.Time) ([]byte, error) {
	obj, err := r.decoded(item)
	if err != nil {
		return dst, err
	}
	var row struct {
		Cells      []any                      `json:"cells"`
		Conditions []metav1.TableRowCondition `json:"conditions,omitempty"`
	}
	for _, c := range r.columns() {
		// A bookmark's object has no name, and nothing else that a cell could show.
		var cell any
		if item.Stored != nil || obj.GetName() != "" {
			cell = c.Cell(obj, now)
		}
		row.Cells = append(row.Cells, cell)
	}
	if completed := r.Endpoint.Body.Completed; completed != nil {
		if reason, message := completed(obj); reason != "" {
			row.Conditions = []metav1.TableRowCondition{
				{Type: metav1.RowCompleted, Status: metav1.ConditionTrue, Reason: reason, Message: message},
			}
		}
	}
	if dst, err = codec.AppendJSON(dst, &row); err != nil {
		return dst, err
	}

	dst = append(dst[:len(dst)-len("}")], `,"object":`...)
	switch r.Include {
	case metav1.IncludeNone:
		dst = append(dst, "null"...)
	case metav1.IncludeObject:
		dst, err = r.appendWhole(dst, item, true)
	default:
		dst, err = r.appendMetadata(dst, item)
	}
	return append(dst, '}'), err
}
