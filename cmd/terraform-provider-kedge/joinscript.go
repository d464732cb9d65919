package main

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"kedge/cmd/internal/program"
	"kedge/controller"
	"kedge/spec"
)

// joinScriptFunction is join_script. As a function it has no state, and its result is as sensitive or ephemeral as its secrets are.
type joinScriptFunction struct{}

func (joinScriptFunction) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "join_script"
}

func (joinScriptFunction) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary:     "User data with which a blank host joins as a worker",
		Description: "It connects to nothing, and so can be made before the cluster is. The script holds the token.",
		Parameters: []function.Parameter{
			function.DynamicParameter{Name: "spec", AllowUnknownValues: true, Description: "The cluster's spec, with endpoint or virtualIP, pki.ca.cert and joinToken. It needs no hosts."},
			function.StringParameter{Name: "group", Description: "The group of workers whose settings the host gets."},
			function.MapParameter{Name: "secrets", ElementType: types.StringType, AllowUnknownValues: true, Description: "What { secret = NAME } stands for: the token, and any secret that the host needs."},
		},
		Return: function.StringReturn{},
	}
}

func (joinScriptFunction) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var value types.Dynamic
	var group string
	var given secrets
	if resp.Error = req.Arguments.Get(ctx, &value, &group, &given.Map); resp.Error != nil {
		return
	}
	script, err := joinScript(dataOf(value), group, given)
	for _, problem := range program.Problems(err) {
		argument := int64(0)
		if problem.Where == "--group" {
			argument, problem.Where = 1, ""
		}
		resp.Error = function.ConcatFuncErrors(resp.Error, function.NewArgumentFuncError(argument, problem.Error()+"; "+strings.TrimSuffix(problem.Remedy, ".")))
	}
	if resp.Error == nil {
		resp.Error = resp.Result.Set(ctx, script)
	}
}

// joinScript leaves out what a worker does not need, so that the script is known, and the same, whatever becomes of that.
func joinScript(data any, group string, given secrets) (types.String, error) {
	unneeded := spec.Object{"ssh": nil, "addons": nil, "users": nil, "controlPlane": spec.Unknown{}}
	if ca, isObject := at(data, "pki", "ca").(spec.Object); isObject {
		unneeded["pki"] = spec.Object{"ca": with(ca, spec.Object{"key": spec.Unknown{}})}
	}
	want, unknown, err := given.load(withWorkers(with(data, unneeded), func(any) any { return []any{} }), "")
	if err != nil || slices.ContainsFunc(unknown, func(field string) bool { return field != "controlPlane" && field != "pki.ca.key" }) {
		return types.StringUnknown(), err
	}
	script, err := controller.OwnJoinScript(want, group)
	return types.StringValue(script.Script), err
}
