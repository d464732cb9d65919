package spec

import (
	"bytes"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func TestSchemaAgreesWithLoad(t *testing.T) {
	text, err := Schema()
	check(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	check(t, err)
	compiler := jsonschema.NewCompiler()
	check(t, compiler.AddResource("kedge.schema.json", document))
	schema, err := compiler.Compile("kedge.schema.json")
	check(t, err)
	validate := func(file string) error {
		var data any
		check(t, yaml.Unmarshal([]byte(file), &data))
		return schema.Validate(data)
	}

	for _, file := range append(goodFiles(t), upstreamFile, minimal+"os: {files: [{path: /a, content: 1, mode: 0644}]}\nssh: {sudoPassword: {env: A}}") {
		if err := validate(file); err != nil {
			t.Errorf("%v in:\n%s", err, file)
		}
	}
	for _, tt := range shapeMistakes {
		if validate(tt.text) == nil {
			t.Errorf("the schema accepts:\n%s", tt.text)
		}
	}
}
