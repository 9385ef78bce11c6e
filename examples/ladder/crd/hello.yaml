apiVersion: ladder.example.com/v1
kind: Greeting
metadata:
  name: hello
  namespace: default
spec:
  name: world
