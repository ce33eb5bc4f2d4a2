package main

type fheCommands struct{}
