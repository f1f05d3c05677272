connection: "warehouse"
include: "*.view"
include: "*.dashboard"

explore: takings {}
