apiVersion: example.com/v1
kind: Widget
metadata: {name: sprocket, namespace: shop}
colour: teal
