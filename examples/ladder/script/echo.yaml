# The script refuses this one.
apiVersion: ladder.example.com/v1
kind: Greeting
metadata:
  name: echo
spec:
  name: Hello
