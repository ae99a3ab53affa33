- insert: [{ id: fumehood, name: dsh-fumehood }]
# If a provider that is named here is missing, the call fails and does not fall back to an unguarded one.
- id: web
  config: { searchProvider: fumehood, fetchProvider: fumehood }
