package spec

var descriptions = map[string]string{}
