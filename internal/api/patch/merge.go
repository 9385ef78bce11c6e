package patch

// Merge applies a JSON merge patch (RFC 7386). As in Kubernetes, and unlike the RFC, a null member is also
// dropped from the objects inside a list, unless that list replaces an object.
func Merge(current, patch []byte) ([]byte, error) {
	target, changes, err := decodeBoth(current, patch, literal)
	if err != nil {
		return nil, err
	}
	return encode(merge(target, changes), len(current)+len(patch))
}

func merge(target, patch any) any {
	switch changes := patch.(type) {
	case object:
		members, _ := target.(object)
		if members == nil {
			members = make(object, len(changes))
		}
		for name, change := range changes {
			if change == nil {
				delete(members, name)
			} else {
				members[name] = merge(members[name], change)
			}
		}
		return members
	case []any:
		if _, wasObject := target.(object); wasObject {
			break
		}
		for i, item := range changes {
			changes[i] = merge(nil, item)
		}
	}
	return patch
}
