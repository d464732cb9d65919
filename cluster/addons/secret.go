package addons

import (
	"encoding/base64"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// foldStringData moves a Secret's stringData into data. The API does not track
// who owns the former, so a key dropped from it would stay for ever.
func foldStringData(secret *unstructured.Unstructured) error {
	data, err := textMap(secret.Object, "data")
	if err != nil {
		return err
	}
	for key, value := range data {
		if _, err := base64.StdEncoding.DecodeString(value); err != nil {
			return fmt.Errorf("data[%s] is not base64; use stringData for plain text", key)
		}
	}
	plain, err := textMap(secret.Object, "stringData")
	if err != nil {
		return err
	}
	for key, value := range plain {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	delete(secret.Object, "stringData")
	delete(secret.Object, "data")
	if len(data) == 0 {
		return nil
	}
	return unstructured.SetNestedStringMap(secret.Object, data, "data")
}

// hideValues replaces a Secret's values with a word on whether they differ from earlier ones.
func hideValues(secret *unstructured.Unstructured, earlier map[string]any) {
	data := secretData(secret)
	for key, value := range data {
		data[key] = "(hidden)"
		if old, ok := earlier[key]; ok && old != value {
			data[key] = "(hidden, changed)"
		}
	}
}

func secretData(secret *unstructured.Unstructured) map[string]any {
	data, _ := secret.Object["data"].(map[string]any)
	return data
}
