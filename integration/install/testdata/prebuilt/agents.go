package main

import "embed"

//go:generate go run github.com/pool/pool/cmd/pool-agents agents
//go:embed agents
var prebuilt embed.FS

func init() { agents = prebuilt }
