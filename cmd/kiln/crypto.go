package main

type cryptoCommands struct{}
